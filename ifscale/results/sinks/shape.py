"""Makes the sink's tables, and holds those that exist to their schema."""

from collections.abc import Iterator, Mapping

from ifscale.errors import OutputError, Problems
from ifscale.phrases import listed
from ifscale.results.sinks.databases import Column, Database
from ifscale.results.sinks.tables import TABLES, Table


def missing_tables(database: Database) -> list[Table]:
    """Raises if any of the others has the wrong shape."""
    missing, problems = [], Problems()
    for table in TABLES:
        found = database.columns(table)
        if not found:
            missing.append(table)
        elif faults := list(_faults(database, table, found)):
            problems.add(
                OutputError(
                    f"The sink's table {table.name} has the wrong shape: {listed(faults, 5)}. "
                    "Alter it, or rename it so that ifscale makes a new one."
                )
            )
    problems.raise_any()
    return missing


def create(database: Database, table: Table) -> None:
    columns = [
        f"{name} {database.types[dtype]}{' NOT NULL' * (name not in table.optional)}"
        for name, dtype in table.columns.items()
    ]
    key = [f"PRIMARY KEY ({table.key})"] if table.key else []
    database.run(f"CREATE TABLE {table.name} ({', '.join(columns + key)})")


def _faults(database: Database, table: Table, found: Mapping[str, Column]) -> Iterator[str]:
    for name, dtype in table.columns.items():
        if name in found and found[name].type != database.types[dtype]:
            yield f"{name} is {found[name].type or 'untyped'} and must be {database.types[dtype]}"
        elif name in found and found[name].required and name in table.optional:
            yield f"{name} must allow nulls"
    yield from (f"{name} is missing" for name in table.columns if name not in found)
    yield from (f"{name} is not ifscale's column" for name in found if name not in table.columns)
