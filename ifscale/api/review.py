"""Makes the review list of a result."""

from collections.abc import Callable, Mapping

import polars as pl

from ifscale.errors import OutputError, SpecError
from ifscale.insights.kept_cases import kept_review
from ifscale.insights.review import review_records
from ifscale.phrases import suggestion
from ifscale.pipeline.facilities import running
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import Session
from ifscale.results.rows import Content
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.spec import limits, values
from ifscale.spec.model import KEYS, Resources
from ifscale.summary.types import Summary


def review_list(
    summary: Summary,
    files: Mapping[str, Content],
    reopen: Callable[[Workers, str], list[Session]],
    progress: Progress,
    *,
    top: int,
    where: str | None,
    decision: str | None,
    similarity: str | None,
) -> pl.DataFrame:
    """The choices are checked before `reopen` reads the input again."""
    spec = summary["spec"]
    if not spec.get("leads"):
        raise SpecError("This audit did not look for leads. Run it again with --leads.")
    top = values.whole(1, limits.REVIEWED)("top", top)
    where = None if where is None else KEYS["where"]("where", where)
    places = {
        "decision": _place("decision", decision, spec["decision"]),
        "similarity": _place("similarity", similarity, list(spec["similarity"])),
    }
    number = places["decision"] * len(spec["similarity"]) + places["similarity"]
    if (kept := kept_review(files, number, top, where)) is not None:
        return kept
    column = spec["decision"][places["decision"]]
    with running(Resources(), progress) as facilities:
        with progress.stage("read", "Reading the input again"):
            sessions = reopen(facilities.workers, column)
        searcher = Searcher(facilities.workers, progress)
        for session in sessions:
            if column in (own := session.spec.decision_columns):
                places["decision"] = own.index(column)
                return review_records(session, searcher, top=top, where=where, **places)
    raise OutputError(f"No row of this audit has the decision {column!r}.")


def _place(key: str, chosen: str | None, names: list[str]) -> int:
    if chosen is not None and chosen not in names:
        raise SpecError(f"The {key} {chosen!r} was not audited. {suggestion(str(chosen), names)}")
    return 0 if chosen is None else names.index(chosen)
