"""A review list: each person to review, followed by their comparators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ifscale.insights.comparators import ROLES, ComparatorSearch, Contrast, merits
from ifscale.insights.subjects import Subjects, stacked
from ifscale.phrases import in_words
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import Session
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.similarity.space import Encoder
from ifscale.sources.where import Condition
from ifscale.spec.model import Origin
from ifscale.summary.review import NO_COMPARATOR, REVIEWED_ROLES, review_names
from ifscale.table.ids import Names
from ifscale.table.table import Table
from ifscale.table.vectors import VectorColumn

Mark = Callable[[pl.DataFrame], pl.DataFrame]  # adds the columns of verdicts to a list
_FILTERED_AT_ONCE, _COMPARED_AT_ONCE = 50_000, 5_000


def meeting(where: str, records: pl.DataFrame) -> pl.Series:
    """The cases whose person meets a condition. Their `distance` is their nearest comparator's."""
    nearest = records.with_columns(pl.col("distance").min().over("case"))
    people, condition = nearest.filter(pl.col("role").is_in(REVIEWED_ROLES)), _condition(where)
    condition.columns(people.columns)
    return people["case"].gather(condition.rows_of(people))


def _condition(where: str) -> Condition:
    return Condition(Origin(where=where))


@dataclass(frozen=True)
class Lister:
    session: Session
    searcher: Searcher
    searches: dict[int, tuple[Encoder, ComparatorSearch]] = field(default_factory=dict)  # by slot

    def chosen(
        self, subjects: Subjects, slot: int, top: int, where: str | None, mark: Mark
    ) -> Subjects:
        """The first `top` who meet the condition."""
        if where is None:
            return subjects.take(slice(top))
        is_compared = not {"distance", NO_COMPARATOR}.isdisjoint(_condition(where).named)
        size, places = _COMPARED_AT_ONCE if is_compared else _FILTERED_AT_ONCE, list[int]()
        for span in tuning.spans(len(subjects.rows), size) or [range(0)]:
            some = subjects.take(slice(span.start, span.stop))
            records = self.records(some, slot if is_compared else None)
            records = mark(records.with_columns(pl.col("case") + span.start))
            places += (meeting(where, records) - 1).to_list()
            if len(places) >= top:
                break
        return subjects.take(np.array(places[:top], np.int64))

    def records(self, subjects: Subjects, slot: int | None) -> pl.DataFrame:
        """With the comparators under one similarity, or without any."""
        return self._listed(subjects, *self._others(subjects, slot))

    def case(self, subject: Subjects, slot: int) -> tuple[pl.DataFrame, dict[str, Doubles]]:
        """Of one person. Also gives what each feature adds to the distance of each comparator."""
        others, distances = self._others(subject, slot)
        (encoder, search), first = self._search(slot), len(subject.pool) - self.session.people.rows
        parts = encoder.parts(search.records, first + subject.rows, others)
        records = self._listed(subject, others, distances)
        return records, {name: own[others >= 0] for name, own in parts.items()}

    def _others(self, subjects: Subjects, slot: int | None) -> tuple[Longs, Doubles]:
        """[person, one of ROLES]: the comparators or -1, and their distances."""
        count, first = len(subjects.rows), len(subjects.pool) - self.session.people.rows
        others, distances = np.full((count, len(ROLES)), -1), np.full((count, len(ROLES)), np.nan)
        if count and slot is not None:
            with self.searcher.progress.stage("search", "Finding comparators"):
                for places, *found in self._comparators(subjects, slot, first):
                    others[places], distances[places] = found
        return others, distances

    def _listed(self, subjects: Subjects, others: Longs, distances: Doubles) -> pl.DataFrame:
        count, first = len(subjects.rows), len(subjects.pool) - self.session.people.rows
        everyone = np.column_stack([first + subjects.rows, others])
        case, place = np.nonzero(everyone >= 0)
        rows, which = np.unique(everyone[case, place], return_inverse=True)
        frame = self._of_audited(subjects, rows[rows >= first] - first)
        if first and (rows < first).any():
            frame = pl.concat(
                [self._of_population(subjects, rows[rows < first]), frame], how="vertical_relaxed"
            )
        described, own = frame[which].get_columns(), np.where(place, np.nan, 0)
        figures = (
            pl.Series(name, values[case] + own, nan_to_null=True)
            for name, values in subjects.figures.items()
        )
        distances = np.column_stack([np.full(count, np.nan), distances])[case, place]
        leading = 2 + (subjects.role == "lead")
        reasons = self._why_none(subjects, others).gather(case).set(pl.Series(place > 0), None)
        return pl.DataFrame(
            [
                pl.Series("case", case + 1, pl.Int64),
                pl.Series("role", [subjects.role, *ROLES]).gather(place),
                *described[:leading],
                *figures,
                pl.Series("distance", distances, nan_to_null=True),
                *described[leading:],
                reasons,
            ]
        )

    def _comparators(
        self, subjects: Subjects, slot: int, first: int
    ) -> Iterator[tuple[Longs, Longs, Doubles]]:
        """For some places in the list: the comparators' rows, and their distances."""
        session, decision, search = self.session, subjects.decision, self._search(slot)[1]
        outcomes, rule = session.people.outcomes[decision], session.spec.decisions[decision]
        got = stacked(session, lambda decided: decided[decision].values)
        good_way = 1 if rule.favourable in rule.type.favourable[:1] else -1
        own_rows = session.reference.own_rows(session.table) if first else None
        for places, is_other in outcomes.contrasts(subjects.rows, got):
            rows, least_gaps = subjects.rows[places], subjects.least_gaps[places]
            own = np.full(len(rows), -1) if own_rows is None else own_rows[rows]
            contrast = Contrast(first + rows, own, least_gaps, got, subjects.way, good_way)
            yield places, *search.beside(contrast, np.flatnonzero(subjects.pool & is_other))

    def _search(self, slot: int) -> tuple[Encoder, ComparatorSearch]:
        if slot not in self.searches:
            session, spec = self.session, self.session.spec
            parts = session.reference.stacked(
                session, slot, list(spec.better), self.searcher.workers
            )
            encoder, records, tables = parts
            measure = encoder.measure._replace(reach=encoder.measure.block_reach)
            search = ComparatorSearch(measure, records, merits(spec, tables), self.searcher)
            self.searches[slot] = encoder, search
        return self.searches[slot]

    def _why_none(self, subjects: Subjects, others: Longs) -> pl.Series:
        spec = self.session.spec
        got = {0: "got another outcome", 1: "got more", -1: "got less"}[subjects.way]
        if spec.decisions[subjects.decision].type.is_numeric:
            got = got.replace("got", "got clearly").replace("another outcome", "more or less")
        nobody = f"Nobody {subjects.pool_name} {got}"
        limits = f" while alike in {in_words(spec.alike)}" if spec.alike else ""
        reasons = [
            None,
            f"{nobody}{limits}.",
            f"No dominant one: their {in_words(list(spec.better))} could account for each "
            "difference in outcome.",
        ]
        lacks_dominant = (others[:, -1] < 0) & bool(spec.better)
        which = np.where(others[:, 0] < 0, 1, 2 * lacks_dominant)
        return pl.Series(NO_COMPARATOR, reasons, pl.String).gather(which)

    def _of_audited(self, subjects: Subjects, rows: Longs) -> pl.DataFrame:
        people, table = self.session.people, self.session.table
        named = self.session.reference.with_sources(people.ids.names(rows), table.files)
        expected = people.expected_at(subjects.decision, rows)
        return self._described(subjects, table.subset(rows), named, expected)

    def _of_population(self, subjects: Subjects, rows: Longs) -> pl.DataFrame:
        session, reference = self.session, self.session.reference
        table, named = reference.rows_at(session, rows, session.spec.columns)
        models = reference.decided(session).expected
        expected = models[subjects.decision].chances[rows] if models else np.empty(0)
        return self._described(subjects, table, reference.with_sources(named), expected)

    def _described(
        self, subjects: Subjects, table: Table, named: Names, expected: Doubles
    ) -> pl.DataFrame:
        spec, count = self.session.spec, len(named.ids)

        def values(name: str) -> pl.Series:
            column = table.columns.get(name)
            if isinstance(column, VectorColumn):
                return pl.Series(column.texts(), dtype=pl.String)
            return column.values_at(np.arange(count)) if column else pl.Series().clear(count)

        own = {"id": named.ids, "decision": values(spec.decisions[subjects.decision].column)}
        if subjects.role == "lead":
            own["expected"] = pl.Series(expected, nan_to_null=True)
        names = review_names(
            [*spec.features, *spec.shown_limits, *spec.group_columns, *spec.carry, *spec.weighing],
            subjects.figures,
        )
        return pl.DataFrame(own | named.sources | {new: values(old) for old, new in names.items()})
