"""Finds the population that an audit is against."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ifscale.connections.sql import is_sql_uri
from ifscale.driver.cohorts import rereadable
from ifscale.driver.populations import PopulationRows, Populations, check_settings, index_rows
from ifscale.errors import DataError, EmptyInputError, IfscaleError, SpecError
from ifscale.pipeline.other_population import OtherPopulation
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Source
from ifscale.sources.where import parameters_in
from ifscale.spark.choice import source_for
from ifscale.spec.model import Origin, Spec
from ifscale.spec.saved import saved_folder

if TYPE_CHECKING:
    from ifscale.spark.engine import SparkEngine


class Against(ABC):
    """What `--against` names. Each method takes the spec of one cohort."""

    is_saved = True  # and so its ranges are fixed
    fingerprint: str | None = None  # of a folder

    @abstractmethod
    def indexed(self, spec: Spec, workers: Workers, progress: Progress) -> OtherPopulation: ...

    def rows(self, spec: Spec) -> PopulationRows | None:
        """For shards to index, if they can be read."""
        return None


class _Held(Against):
    def __init__(self, populations: Populations, spec: Spec) -> None:
        check_settings(spec, populations.spec, populations.parts[0].columns)
        self._populations = populations

    def indexed(self, spec: Spec, workers: Workers, progress: Progress) -> OtherPopulation:
        return self._populations.of(spec)


class _Saved(Against):
    def __init__(self, folder: Path, spec: Spec, *, is_final: bool) -> None:
        from ifscale.driver.saved_population import Saved  # it loads SciPy

        self._saved, self._loaded = Saved(folder), list[Populations]()
        self.fingerprint = self._saved.manifest["fingerprint"]
        if not is_final:  # a stored audit is held to the fingerprint instead
            check_settings(spec, self._saved.spec, self._saved.manifest["columns"])

    def indexed(self, spec: Spec, workers: Workers, progress: Progress) -> OtherPopulation:
        self._loaded = self._loaded or [self._saved.load(workers, progress)]
        return self._loaded[0].of(spec)

    def rows(self, spec: Spec) -> PopulationRows:
        return self._saved.rows_of(spec)


class _Table(Against):
    is_saved = False

    def __init__(self, source: Source, *, is_final: bool) -> None:
        self._source, self._is_final = source, is_final

    def rows(self, spec: Spec) -> PopulationRows:
        own = _with_roles_in(_of_population(spec), self._source.columns)
        return PopulationRows(self._source, own, is_final=self._is_final)

    def indexed(self, spec: Spec, workers: Workers, progress: Progress) -> OtherPopulation:
        with about_the_population(progress) as hushed:
            return index_rows(self.rows(spec), workers, hushed)


def open_against(
    given: object,
    spec: Spec,
    engine: "SparkEngine | None",
    stack: ExitStack,
    *,
    is_final: bool = False,
) -> Against | None:
    """`given` stands in for the spec's `against`. Of a stored spec, nothing is guessed."""
    if spec.against is None:
        return None
    if isinstance(given, Populations):
        return _Held(given, spec)
    if folder := saved_folder(spec.against):
        return _Saved(folder, spec, is_final=is_final)
    if given is None and not spec.against:
        raise SpecError("--against is empty. Name a table, or a folder that ifscale index saved.")
    own = _of_population(spec)
    with about_the_population(Progress()):
        source = rereadable(source_for(given, own, engine), own)
    return _Table(stack.enter_context(closing(source)), is_final=is_final)


@contextmanager
def about_the_population(progress: Progress) -> Iterator[Progress]:
    """What goes wrong or is guessed in the block is told as the population's."""
    hushed = progress.hushed()
    try:
        yield hushed
    except EmptyInputError as error:
        raise DataError("The population has no rows. Check --against and its options.") from error
    except IfscaleError as error:
        raise error.reworded(f"In the population (--against): {error}") from error
    for guess in hushed.guesses:
        progress.guess(f"In the population: {guess}")


def of_audited_rows(spec: Spec) -> Spec:
    """Without the parameters that only the population's condition uses."""
    if spec.against_where is None:
        return spec
    origin, theirs = spec.origin, parameters_in(spec.against_where)
    unused = theirs - parameters_in(origin.where, origin.query)
    kept = {
        name: parameter for name, parameter in (origin.param or {}).items() if name not in unused
    }
    return replace(spec, origin=replace(origin, param=kept or None))


def _of_population(spec: Spec) -> Spec:
    """A database has the input's table or query, unless `against_table` names another."""
    against, origin = spec.against or (), spec.origin
    table, query = spec.against_table, None
    if table is None and against and is_sql_uri(against[0]):
        table, query = origin.table, origin.query
        if not (table or query):
            raise SpecError("Say which table holds the population, with --against-table.")
    used = parameters_in(spec.against_where, query)
    param = {name: parameter for name, parameter in (origin.param or {}).items() if name in used}
    reading = replace(spec.reading, input_format=None)
    origin = Origin(table, query, spec.against_where, param or None)
    return replace(spec, input=against, reading=reading, origin=origin)


def _with_roles_in(spec: Spec, columns: Sequence[str]) -> Spec:
    """The population need not have the columns that only describe the audited rows."""

    def has(*names: str) -> bool:
        return all(name in columns or set(name.split("+")) <= set(columns) for name in names)

    groups = tuple(group for group in spec.groups if has(*group))
    described = [*spec.groups, *spec.group_shares.values()]
    return replace(
        spec,
        id=spec.id if has(*spec.id) else (),
        groups=groups,
        bands={name: edges for name, edges in spec.bands.items() if has(name)},
        group_shares={name: shares for name, shares in spec.group_shares.items() if has(*shares)},
        row_weight=spec.row_weight if spec.row_weight in columns else None,
        cluster=spec.cluster if spec.cluster in columns else None,
        carry=tuple(filter(has, spec.carry)),
        exclude=(
            *filter(has, spec.exclude),
            *(name for group in described if not has(*group) for name in filter(has, group)),
        ),
    )
