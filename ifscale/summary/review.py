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


def plain(text: str) -> str:
    """A heading or a verdict, without what reviewers and their programs change."""
    return " ".join(text.replace("_", " ").replace("-", " ").casefold().split()).rstrip(".")


def review_names(columns: Iterable[str], figures: Iterable[str] = ()) -> dict[str, str]:
    """What each column of the input is called there: by its own name, unless that is taken."""
    names = {name: name for name in columns}
    # Headings come back in any letter case, and the table's Note must never pass for a reviewer's.
    taken, read = {*_OWN, *SOURCE, *figures}, set(map(plain, (*FILLED_IN, KEY)))
    for name in [name for name in names if name in taken or plain(name) in read]:
        free = f"input_{name}"
        while free in names:
            free = f"input_{free}"
        names[name] = free
    return names
