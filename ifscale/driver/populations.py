"""Indexes a table as a population, and holds an audit's settings to those of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from ifscale.driver.cohorts import by_decision, rereadable
from ifscale.driver.local import open_here
from ifscale.errors import Problems, SpecError
from ifscale.insights.leads import Fits
from ifscale.phrases import quoted
from ifscale.pipeline.other_population import Fitted, OtherPopulation
from ifscale.pipeline.prepare import WholeReader
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.meanings import Meanings
from ifscale.similarity.screening import AS_STORED, NO_GUESSES, Screening
from ifscale.sources.base import Source
from ifscale.sources.text.notation import Notations
from ifscale.spec.load import load_settings
from ifscale.spec.model import Mode, Spec, keys_with
from ifscale.spec.options import Trait
from ifscale.spec.resolve import as_keys, resolve
from ifscale.summary.cohorts import joined_keys
from ifscale.summary.comparability import differences, worded
from ifscale.summary.types import Against
from ifscale.table.table import Table


class Stored(NamedTuple):
    """What a saved population says of the input that its rows came from."""

    described: Against
    warnings: Sequence[str]
    columns: Sequence[str]
    default_features: Sequence[str]
    notations: Notations


class PopulationRows(NamedTuple):
    source: Source
    spec: Spec
    is_final: bool = False  # the spec is a stored one
    stored: Stored | None = None

    @property
    def own_spec(self) -> Spec:
        """Without what only an audit does. A reference's column stays a group."""
        spec = self.spec
        if spec.reference:
            spec = replace(spec, groups=resolve(spec, self.source.columns, Problems()).groups)
        plain = replace(spec, reference=(), drivers=False, neighbours=False)
        return replace(plain, against=None, mode=Mode())

    @property
    def earlier(self) -> Screening:
        return AS_STORED if self.is_final else NO_GUESSES


@dataclass(frozen=True)
class Populations:
    """One table as a population: a part for each cohort."""

    parts: list[OtherPopulation]

    @cached_property
    def spec(self) -> Spec:
        if len(self.parts) == 1:
            return self.parts[0].spec
        return load_settings(joined_keys([as_keys(part.spec) for part in self.parts]), {})[0]

    @property
    def rows(self) -> int:
        return max(part.described["rows"] for part in self.parts)

    def of(self, spec: Spec) -> OtherPopulation:
        """The part that has the spec's decisions, without any others."""
        columns = spec.decision_columns
        return next(part for part in self.parts if part.has(columns[0])).only(columns)


def index_table(source: Source, spec: Spec, workers: Workers, progress: Progress) -> Populations:
    source = rereadable(source, spec)
    rows = (PopulationRows(source, own) for own in by_decision(spec))
    return Populations([index_rows(own, workers, progress) for own in rows])


def index_rows(rows: PopulationRows, workers: Workers, progress: Progress) -> OtherPopulation:
    from ifscale.insights.comparisons.shifts import fit_history  # it loads SciPy

    reader = WholeReader(rows.source, workers, progress, is_population=True)
    executor = open_here(reader, rows.own_spec, rows.earlier)
    session, table = executor.session, executor.session.table
    fitted = Fitted.of(session, workers, progress)
    if session.spec.leads:
        fits = Fits.of(executor)
        with progress.stage("model", "Predicting the decisions", table.rows):
            expected, folds = fits.apply(executor.piece)
        fitted = replace(fitted, models=fits.as_data(session, folds), expected=expected)
    is_put_off = rows.is_final and not rows.stored  # a stored result has its shifts already
    if not is_put_off:
        fitted = replace(fitted, history=fit_history(executor))
    workers.storage.release()

    def read(names: Sequence[str], rows: Longs | None) -> Table:
        some = replace(table, columns={name: table.columns[name] for name in names})
        return some if rows is None else some.subset(rows)

    noted = rows.stored.notations if rows.stored else None
    population = OtherPopulation.of(session, fitted, read, progress.cautions, noted)
    late = cache(partial(fit_history, executor)) if is_put_off else None
    return replace(population, late_history=late)


def check_settings(spec: Spec, own: Spec, columns: Sequence[str]) -> None:
    """Refuse an audit's settings that a population, indexed under its `own`, cannot honour."""
    if spec.against_where or spec.against_table:
        raise SpecError(
            "--against-where and --against-table cannot choose rows of a saved population. "
            "Give --where to ifscale index instead."
        )
    resolved = resolve(spec, columns, Problems())
    scaled = {name for similarity in resolved.similarities for name in similarity.scale}
    resolved = Meanings(categorical=tuple(sorted(own.categorical - scaled))).applied_to(resolved)
    now, then = as_keys(resolved), as_keys(own)
    for name, theirs in then["similarity"].items():  # a category makes no use of a range
        for column in {*theirs["features"]} - {*theirs["ranges"], *scaled}:
            now["similarity"].get(name, {}).get("ranges", {}).pop(column, None)
    fixed = keys_with(Trait.FIXED)
    found = [unequal for unequal in differences(now, then) if unequal.key.split(".")[0] in fixed]
    faults = list(worded(found, "the population"))
    if tuple(resolved.id) != own.id and (own.id or set(resolved.id) <= set(columns)):
        faults.append(f"id is {quoted(resolved.id)} here, but {quoted(own.id) or 'not set'} there")
    if spec.leads and not own.leads:
        faults.append("it was saved without --leads")
    elif spec.leads and not found and (seen := set(own.modelled) - set(resolved.modelled)):
        faults.append(f"its model has seen {quoted(sorted(seen))}, which is a group here")
    if faults:
        raise SpecError(
            f"The population was saved with other settings: {'; '.join(faults)}. "
            "Leave them out, or run ifscale index with them."
        )
