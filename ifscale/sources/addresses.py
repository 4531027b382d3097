"""Tells a mistyped database address from the name of a missing file."""

import glob
import os
import re

from ifscale.connections.sql import DIALECTS
from ifscale.errors import DataError
from ifscale.redaction import is_secret_name

URI_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///loans.db"

# A spec file puts its own folder before any name that is not a URI.
_ADDRESS = re.compile(
    rf"(?<![^/\s])(jdbc|odbc|mysql|mssql|{'|'.join(DIALECTS)})(\+\w+)?(:|;?//)"
    r"|:.*@|@[\w.-]+:\d"
    r"|\b(host|dbname|user|server|driver|dsn|account)\s*=[^/]*[\s;]\w+\s*=",
    re.IGNORECASE | re.DOTALL,
)


def refuse_mistyped_address(name: str) -> None:
    """The name is not quoted, since a secret could be anywhere in it."""
    if not (_ADDRESS.search(name) or any(map(is_secret_name, re.findall(r"(\w+)\s*=", name)))):
        return
    path = os.path.expanduser(name)  # noqa: PTH111 (it tolerates having no home)
    if not (os.path.lexists(path) or any(glob.iglob(path, recursive=True))):  # noqa: PTH207
        raise DataError(
            "The input does not exist, and looks like the address of a database. "
            f"Write that as a URI, such as {URI_FORM}, and give --table or --query."
        )
