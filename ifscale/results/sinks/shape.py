"""Holds the sink's tables to their schema, and adds the tables and columns that a run needs."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ifscale.errors import OutputError, Problems
from ifscale.phrases import listed
from ifscale.results.sinks.databases import Column, Database
from ifscale.results.sinks.tables import Table


class ShapeError(OutputError):
    """A table has the name of one of the sink's, and other columns."""


def existing(database: Database, known: Sequence[Table]) -> dict[str, dict[str, Column]]:
    """The columns of each table that the sink has. Raises if any has the wrong shape."""
    found = {table.name: columns for table in known if (columns := database.columns(table))}
    problems = Problems()
    for table in known:
        if table.name in found and (faults := list(_faults(database, table, found[table.name]))):
            problems.add(
                ShapeError(
                    f"The sink's table {table.name} has the wrong shape: {listed(faults, 5)}. "
                    "Alter it, or rename it so that ifscale makes a new one."
                )
            )
    problems.raise_any()
    return found


def migrate(database: Database, known: Sequence[Table], wanted: Collection[Table]) -> list[str]:
    """Add what the sink lacks of these tables. Gives the names of all that it then has."""
    found = existing(database, known)
    statements = [
        statement
        for table in wanted
        for statement in _additions(database, table, found.get(table.name))
    ]
    try:
        for statement in statements:
            database.run(statement)
    except OutputError as error:
        advice = (
            "This run needs the statements below. If it lacks the right, have an owner run them, "
            "and grant SELECT, INSERT and DELETE on any new table."
        )
        raise error.reworded(
            "\n".join([str(error), advice, *(f"{statement};" for statement in statements)])
        ) from None
    names = {*found, *(table.name for table in wanted)}
    return [table.name for table in known if table.name in names]


def _additions(database: Database, table: Table, found: Collection[str] | None) -> list[str]:
    columns = [
        f"{name} {database.types[dtype]}{'' if table.allows_null(name) else ' NOT NULL'}"
        for name, dtype in table.columns.items()
        if name not in (found or ())
    ]
    if found:
        return database.adding(table.name, columns) if columns else []
    key = [f"PRIMARY KEY ({table.key})"] if table.key and database.has_keys else []
    return [f"CREATE TABLE {database.place(table.name)} ({', '.join(columns + key)})"]


def _faults(database: Database, table: Table, found: Mapping[str, Column]) -> Iterator[str]:
    for name, dtype in table.columns.items():
        if name in found and found[name].type != database.types[dtype]:
            yield f"{name} is {found[name].type or 'untyped'} and must be {database.types[dtype]}"
        elif name in found and found[name].required and table.allows_null(name):
            yield f"{name} must allow nulls"
    yield from (
        f"{name} is missing" for name in table.columns if name not in {*found, *table.later}
    )
    yield from (f"{name} is not ifscale's column" for name in found if name not in table.columns)
