"""The names of the columns in a review list."""

from collections.abc import Iterable

from ifscale.table.files import SOURCE

BEFORE = ("case", "role", "id", "decision", "expected", "distance")
AFTER = ("verdict", "note")


def review_names(columns: Iterable[str]) -> dict[str, str]:
    """What each column of the input is called there: by its own name, unless that is taken."""
    names = {name: name for name in columns}
    for name in (name for name in (*BEFORE, *SOURCE, *AFTER) if name in names):
        free = f"input_{name}"
        while free in names:
            free = f"input_{free}"
        names[name] = free
    return names
