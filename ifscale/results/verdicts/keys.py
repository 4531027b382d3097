"""Ties a row of a review list to one person in one audit, whatever a spreadsheet does to it."""

import hashlib
import json
from typing import NamedTuple
from urllib.parse import quote, unquote

from ifscale.summary.types import Summary, field

_LEADS = "lead"
_FIGURES = ("decision_column", "similarity", "k", "rows", "positive_rate", "consistency", "licc")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def stamp(verdict: str | None, note: str | None) -> str:
    """Of what a list showed as recorded, so that a row that nobody touched overrules nobody."""
    return _digest(verdict, " ".join((note or "").split()))[:6] if verdict or note else ""


class Case(NamedTuple):
    decision_column: str
    finding: str | None  # None in a list of leads
    id: str


class Keys:
    def __init__(self, summary: Summary) -> None:
        spec, inputs = summary["spec"], summary["inputs"]
        files = [
            [field(own, key) for key in ("sha256", "etag", "sheet", "rows", "partition")]
            for own in inputs
        ]
        if spec["id"]:
            self.ids_of = f"column {json.dumps(spec['id'], ensure_ascii=False)}"
        elif all("rows" in own and (own.get("sha256") or own.get("etag")) for own in inputs):
            self.ids_of = f"input {_digest(files, spec.get('header_row'))}"
        else:  # nothing shows that another run read the same rows in the same order
            self.ids_of = f"run {_digest(summary['created'], summary['timings'])}"
        figures = [[field(own, key) for key in _FIGURES] for own in summary["metrics"]]
        self.audit = _digest(self.ids_of, files, figures)
        self._decisions = spec["decision"]
        self._findings = {own["id"] for own in summary.get("findings", [])}

    def write(self, case: Case, shown: str = "") -> str:
        check = _digest(self.audit, *case)
        return f"{case.finding or _LEADS}/{check}{shown}/{quote(case.id, safe='')}"

    def read(self, key: str) -> tuple[Case, str] | None:
        """With its `stamp`. None unless this audit gave it."""
        name, _, rest = key.strip().partition("/")
        check, _, written = rest.partition("/")
        finding = None if (name := name.lower()) == _LEADS else name
        for decision in self._decisions if finding is None or finding in self._findings else ():
            case = Case(decision, finding, unquote(written))
            if check.lower().startswith(own := _digest(self.audit, *case)):
                return case, check.lower().removeprefix(own)
        return None
