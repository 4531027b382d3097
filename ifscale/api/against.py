"""Finds the population that an audit is against, and holds the audit's settings to it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ifscale.api import saved_population
from ifscale.connections.sql import is_sql_uri
from ifscale.errors import DataError, EmptyInputError, IfscaleError, Problems, SpecError
from ifscale.insights.leads import fit_models
from ifscale.insights.within import with_default_within
from ifscale.phrases import quoted
from ifscale.pipeline.notations import notations_of
from ifscale.pipeline.precedents import Fitted, Precedents
from ifscale.pipeline.prepare import prepare
from ifscale.pipeline.reread import check_same
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.features import Category
from ifscale.similarity.meanings import Meanings
from ifscale.similarity.screening import AS_STORED, NO_GUESSES, Screening
from ifscale.sources.base import Source
from ifscale.sources.dispatch import open_source
from ifscale.sources.text.notation import Notations
from ifscale.sources.where import parameters_in
from ifscale.spec.model import Mode, Origin, Spec, keys_with
from ifscale.spec.options import Trait
from ifscale.spec.resolve import as_keys, resolve
from ifscale.spec.saved import saved_folder
from ifscale.summary.comparability import differences, worded
from ifscale.summary.types import Against, Summary
from ifscale.table.table import Table


def build_precedents(
    source: Source,
    spec: Spec,
    workers: Workers,
    progress: Progress,
    noted: Notations | None = None,
    earlier: Screening = NO_GUESSES,
) -> Precedents:
    """`noted` is how the source's values were written before they were saved."""
    plain = {"reference": (), "drivers": False, "neighbours": False, "mode": Mode()}
    own, warned = replace(spec, against=None, **plain), len(progress.cautions)  # type: ignore[arg-type]
    prepared, provenance = prepare(
        source, own, workers, progress, is_population=True, earlier=earlier
    )
    prepared, _ = with_default_within(prepared, workers, progress)
    spec, people, table, spaces, _ = prepared
    models, expected = fit_models(prepared, workers, progress) if spec.leads else ([], [])
    fitted = Fitted.of(spec, people, table, spaces, workers, progress)
    workers.storage.release()

    def read(names: Sequence[str], rows: Longs | None) -> Table:
        some = replace(table, columns={name: table.columns[name] for name in names})
        return some if rows is None else some.subset(rows)

    described = cast(Against, {"rows": table.rows, "inputs": provenance.fingerprints})
    notations = notations_of(spec, table, noted or provenance.notations or {})
    fitted = replace(fitted, models=models, expected=expected, notations=notations)
    return Precedents(spec, fitted, read, described, progress.cautions[warned:], source.columns)


def load_precedents(folder: Path, workers: Workers, progress: Progress) -> Precedents:
    def fit(source: Source, spec: Spec, noted: Notations) -> Fitted:
        return build_precedents(source, spec, workers, progress.hushed(), noted, AS_STORED).fitted

    return saved_population.load(folder, fit, workers, progress)


def open_precedents(
    given: object, spec: Spec, workers: Workers, progress: Progress, earlier: Screening = NO_GUESSES
) -> Precedents | None:
    """`given` is a frame or a Population that stands in for the spec's `against`."""
    if spec.against is None:
        return None
    if isinstance(given, Precedents):
        precedents = given
    elif folder := saved_folder(spec.against):
        precedents = load_precedents(folder, workers, progress)
    else:
        own = of_population(spec)
        with about_the_population(), closing(open_source(given, own)) as source:
            own = with_roles_in(own, source.columns)
            return build_precedents(source, own, workers, progress.hushed(), earlier=earlier)
    _check_settings(spec, precedents)
    return precedents


def check_exists(spec: Spec) -> None:
    if spec.against:
        with about_the_population():
            open_source(None, of_population(spec)).close()


def of_audited_rows(spec: Spec) -> Spec:
    """Without the parameters that only the population's condition uses."""
    if spec.against_where is None:
        return spec
    origin, theirs = spec.origin, parameters_in(spec.against_where)
    unused = theirs - parameters_in(origin.where, origin.query)
    kept = {name: one for name, one in (origin.param or {}).items() if name not in unused}
    return replace(spec, origin=replace(origin, param=kept or None))


def of_population(spec: Spec) -> Spec:
    """A database has the input's table or query, unless `against_table` names another."""
    against, origin = spec.against or (), spec.origin
    table, query = spec.against_table, None
    if table is None and against and is_sql_uri(against[0]):
        table, query = origin.table, origin.query
        if not (table or query):
            raise SpecError("Say which table holds the population, with --against-table.")
    used = parameters_in(spec.against_where, query)
    param = {name: one for name, one in (origin.param or {}).items() if name in used}
    reading = replace(spec.reading, input_format=None)
    origin = Origin(table, query, spec.against_where, param or None)
    return replace(spec, input=against, reading=reading, origin=origin)


def with_roles_in(spec: Spec, columns: Sequence[str]) -> Spec:
    """The population need not have the columns that only describe the audited rows."""

    def has(*names: str) -> bool:
        return all(one in columns or set(one.split("+")) <= set(columns) for one in names)

    groups = tuple(group for group in spec.groups if has(*group))
    described = [*spec.groups, *spec.group_shares.values()]
    return replace(
        spec,
        id=spec.id if has(*spec.id) else (),
        groups=groups,
        bands={name: one for name, one in spec.bands.items() if has(name)},
        group_shares={name: one for name, one in spec.group_shares.items() if has(*one)},
        row_weight=spec.row_weight if spec.row_weight in columns else None,
        carry=tuple(filter(has, spec.carry)),
        exclude=(
            *filter(has, spec.exclude),
            *(name for group in described if not has(*group) for name in filter(has, group)),
        ),
    )


@contextmanager
def about_the_population() -> Iterator[None]:
    try:
        yield
    except EmptyInputError as error:
        raise DataError("The population has no rows. Check --against and its options.") from error
    except IfscaleError as error:
        raise error.reworded(f"In the population (--against): {error}") from error


def _check_settings(spec: Spec, precedents: Precedents) -> None:
    if spec.against_where or spec.against_table:
        raise SpecError(
            "against_where and against_table cannot choose rows of a saved population. "
            "Give --where to ifscale index instead."
        )
    own, resolved = precedents.spec, resolve(spec, precedents.columns, Problems())
    stated = {name for similarity in resolved.similarities for name in similarity.scale}
    resolved = Meanings(categorical=tuple(sorted(own.categorical - stated))).applied_to(resolved)
    now, then = as_keys(resolved), as_keys(own)
    for space in precedents.fitted.spaces:  # a category makes no use of a range
        for one in (one for one in space.features if isinstance(one, Category)):
            now["similarity"].get(space.name, {}).get("ranges", {}).pop(one.name, None)
    fixed = keys_with(Trait.FIXED)
    found = [one for one in differences(now, then) if one.key.partition(".")[0] in fixed]
    faults = list(worded(found, "the population"))
    if tuple(resolved.id) != own.id and (own.id or set(resolved.id) <= set(precedents.columns)):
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


def reopen_precedents(summary: Summary, spec: Spec, workers: Workers) -> Precedents | None:
    """The population of an earlier audit, which must be unchanged."""
    then: Mapping[str, Any] | None = summary.get("against")
    if then is None:
        return None
    if not spec.against or not (then.get("fingerprint") or _are_files(then["inputs"])):
        raise DataError(
            "This audit's population was not read from files, so it cannot be checked and read "
            "again. Audit against a population that ifscale index saved."
        )
    folder, quiet = saved_folder(spec.against), Silence()
    precedents = (
        load_precedents(folder, workers, quiet)
        if folder
        else open_precedents(None, spec, workers, quiet, AS_STORED)
    )
    assert precedents
    if then.get("fingerprint") != precedents.described.get("fingerprint"):
        raise DataError(
            f"The population {spec.against[0]} has changed since the audit. Put back the one saved "
            "then. With --keep-input, an audit's flagged rows and leads outlast their population."
        )
    check_same(then["inputs"], precedents.described["inputs"], "Put the population's files back.")
    return precedents


def _are_files(inputs: Sequence[Mapping[str, Any]]) -> bool:
    return all(one["kind"] == "file" for one in inputs)
