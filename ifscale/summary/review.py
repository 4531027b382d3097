"""The names in a review list."""

from collections.abc import Iterable

from ifscale.table.files import SOURCE

REVIEWED_ROLES = ("lead", "person")
NO_COMPARATOR, KEY = "no_comparator", "case_key"
FILLED_IN = ("verdict", "note")
VERDICTS = {
    "Justified": "The file shows a legitimate reason for the decision. Name it in the note.",
    "Not justified": "Nothing legitimate explains why the comparators were treated otherwise.",
    "Data error": "The table has the decision or a field wrong.",
    "Unclear": "More is needed to decide. Say what in the note.",
}
_OWN = ("case", "role", "id", "decision", "expected", "distance", NO_COMPARATOR, *FILLED_IN, KEY)


def review_names(columns: Iterable[str], figures: Iterable[str] = ()) -> dict[str, str]:
    """What each column of the input is called there: by its own name, unless that is taken."""
    names = {name: name for name in columns}
    for name in (name for name in (*_OWN, *SOURCE, *figures) if name in names):
        free = f"input_{name}"
        while free in names:
            free = f"input_{free}"
        names[name] = free
    return names
