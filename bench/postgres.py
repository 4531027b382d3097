"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

USER = "auditor"
PASSWORD = "tr0ub4dor-and-3"


def find_programs() -> Path | None:
    """The folder of the server's programs, which Debian keeps off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return installed[-1].parent if installed else None


@contextmanager
def running_postgres() -> Iterator[str]:
    """Start a server that asks for a password, and give the URI of its `postgres` database."""
    programs = find_programs()
    if programs is None:
        raise SystemExit("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    owner = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="ifscale-postgres-") as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=owner, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")

        Path(folder, "password").write_text(PASSWORD)
        access = ["-U", USER, "-A", "scram-sha-256", "--pwfile=password"]
        run("initdb", *access, "-E", "UTF8", "--no-locale", "--no-sync")
        port = _free_port()
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
