"""A population's folder: its manifest, its columns as Parquet, and its index as a cache."""

import datetime as dt
import functools
import hashlib
import io
import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl

import ifscale
from ifscale.driver.populations import PopulationRows, Populations, Stored, index_rows
from ifscale.errors import OutputError
from ifscale.insights.comparisons.adjustment import Adjustment, Code, Means, Question
from ifscale.insights.comparisons.estimates import Estimate
from ifscale.insights.comparisons.rows import Figure
from ifscale.insights.comparisons.shifts import History, Usual
from ifscale.model.basis import Basis
from ifscale.model.boosting import Forest
from ifscale.model.crossfit import CrossFit
from ifscale.model.expectations import LeadModel
from ifscale.model.inputs import KnownVector
from ifscale.model.links import Link
from ifscale.model.predictors import Additive, Blend, Curve, Predictor, Regressor, Ruler, Trees
from ifscale.model.vectors import Projection, VectorTrees
from ifscale.neighbours.point_sums import PointSums
from ifscale.neighbours.population import Population
from ifscale.neighbours.records import Measure
from ifscale.neighbours.tree import Index, Sieve, Tree
from ifscale.outcomes.base import OUTCOMES, Expected, Misses
from ifscale.pipeline.kept_input import keep_input
from ifscale.pipeline.other_population import Fitted, OtherPopulation, Reader
from ifscale.results import upgrade
from ifscale.results.access import Access
from ifscale.results.folder import Kind, Staging, finish_interrupted, staged
from ifscale.results.plain_data import checksum, load_data, save_data
from ifscale.results.rows import Content, StampedFiles, as_bytes, scan_part, write_content
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.storage import Storage
from ifscale.runtime.workers import Workers
from ifscale.similarity.features import Amount, Category
from ifscale.similarity.known import KnownColumn
from ifscale.similarity.limits import Tolerance
from ifscale.similarity.scales import Scale
from ifscale.similarity.space import Space
from ifscale.similarity.vectors import Vector
from ifscale.sources.base import select
from ifscale.sources.frames import KeptSource, PolarsSource
from ifscale.sources.text.notation import Notation
from ifscale.spec.load import load_settings
from ifscale.spec.model import Similarity, Spec
from ifscale.spec.resolve import as_keys
from ifscale.spec.saved import FORMAT, MANIFEST, brought, damaged, read_manifest
from ifscale.table.id_index import IdIndex
from ifscale.table.table import Table, read_table

POPULATION = Kind(MANIFEST, "population", is_private=True)
_COLUMNS, _INDEX = "columns", "index.bin"
_CLASSES = (
    *(
        Fitted,
        Space,
        Similarity,
        Amount,
        Category,
        Tolerance,
        Vector,
        Scale,
        KnownColumn,
        Notation,
        IdIndex,
    ),
    *(Population, Measure, Index, Tree, Sieve, PointSums),
    *(LeadModel, Predictor, Regressor, Ruler, Additive, Trees, Curve, Blend, Misses, Expected),
    *OUTCOMES.values(),
    *(History, Usual, Estimate, Figure, Adjustment, Question, Code, Means, Basis, CrossFit),
    *(Forest, Link, KnownVector, Projection, VectorTrees),
)


def claimed(out: str, inputs: Iterable[Path] = ()) -> AbstractContextManager[Staging]:
    """A context in which to `save` to the folder."""
    if "://" in out:
        raise OutputError("A population is saved to a local folder. Copy it elsewhere afterwards.")
    return staged(out, inputs, POPULATION)


def save(populations: Populations, staging: Staging, workers: Workers) -> None:
    parts, checksums = populations.parts, {}

    def keep(name: str, content: Content) -> None:
        checksums[name] = checksum(staging.write(name, functools.partial(write_content, content)))

    def saved(number: int) -> dict[str, Any]:
        part = parts[number]
        table = replace(part.read(part.spec.columns, None), places=part.fitted.places)
        keep_input(table, keep, workers, _folder_of(number))
        return {
            "rows": part.described["rows"],
            "spec": brought(as_keys(part.spec)),
            "default_features": list(part.default_features),
            "notations": {name: asdict(how) for name, how in part.fitted.notations.items()},
        }

    first, *others = map(saved, range(len(parts)))
    manifest = {"format": FORMAT, **first}
    if others:
        whole = {"rows": populations.rows, "spec": brought(as_keys(populations.spec))}
        manifest = {"format": FORMAT, **whole, "by_decision": [first, *others]}
    manifest |= {
        "columns": list(parts[0].columns),
        "checksums": dict(sorted(checksums.items())),
        "files": [MANIFEST, _INDEX, *sorted(checksums)],
        "inputs": parts[0].described["inputs"],
        "warnings": list(parts[-1].warnings),
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "versions": {"ifscale": ifscale.__version__},
    }
    manifest["fingerprint"] = _fingerprint(manifest)
    fitted = [part.fitted for part in parts]
    staging.write(_INDEX, functools.partial(save_data, fitted, _cache_key(manifest)))
    staging.commit(manifest)


def _folder_of(cohort: int) -> str:
    return f"{_COLUMNS}-{cohort}" if cohort else _COLUMNS


class Saved:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        finish_interrupted(self._folder, POPULATION)
        self.manifest = read_manifest(self._folder)
        if self.manifest.get("fingerprint") != _fingerprint(self.manifest):
            raise damaged(self._folder / MANIFEST, "it was changed")
        self.spec, _ = load_settings(self.manifest["spec"], {})
        self._cohorts = self.manifest.get("by_decision", [self.manifest])

    def load(self, workers: Workers, progress: Progress) -> Populations:
        folder, key, numbers = self._folder, _cache_key(self.manifest), range(len(self._cohorts))
        files = [StampedFiles(self._parts(number)) for number in numbers]
        with progress.stage("open", "Opening the population"):
            opened = workers.start(lambda: _load_index(folder / _INDEX, key, workers.storage))
            cohorts = [self._rows(number, workers) for number in numbers]
            fitted = opened()
        if fitted is None:
            progress.note(
                "The population's index is missing or from another version. Rebuilding it."
            )
            fitted = [index_rows(rows, workers, progress.hushed()).fitted for rows in cohorts]
            _keep_index(fitted, key, folder, progress)
        if hasattr(os, "getuid") and folder.stat().st_mode & 0o077:
            progress.warn(
                f"Others can use {folder}, which holds personal data. Run chmod 700 on it."
            )
        parts = []
        for number, own in enumerate(fitted):
            stored = self._stored(number)
            read = _reader(files[number], own.dropped, stored.described["rows"])
            parts.append(OtherPopulation(cohorts[number].spec, own, read, *stored[:4]))
        return Populations(parts)

    def rows_of(self, spec: Spec) -> PopulationRows:
        """Of the cohort that has the spec's decisions, with those alone."""
        columns = spec.decision_columns
        number = [columns[0] in own["spec"]["decision"] for own in self._cohorts].index(True)
        with Workers() as workers:
            rows = self._rows(number, workers)
        decisions = tuple(own for own in rows.spec.decisions if own.column in columns)
        return rows._replace(spec=replace(rows.spec, decisions=decisions))

    def _parts(self, cohort: int) -> dict[str, Path]:
        names = map(PurePosixPath, self.manifest["checksums"])
        own = (name for name in names if str(name.parent) == _folder_of(cohort))
        return {str(name): self._folder / name for name in own}

    def _spec(self, cohort: int) -> Spec:
        spec, _ = load_settings(self._cohorts[cohort]["spec"], {})
        own = set(spec.decision_columns)
        return replace(spec, beside=tuple(d for d in self.spec.decisions if d.column not in own))

    def _stored(self, cohort: int) -> Stored:
        manifest, own = self.manifest, self._cohorts[cohort]
        described: Any = {key: manifest[key] for key in ("inputs", "created", "fingerprint")}
        if "notations" in own:
            notations = {name: Notation.of(fields) for name, fields in own["notations"].items()}
        else:
            notations = dict(upgrade.notations(manifest, self.spec))
        described = {"rows": own["rows"], **described}
        # An older manifest does not say which were named, so any may be a leak.
        defaults = own.get("default_features", self._spec(cohort).features)
        return Stored(described, manifest["warnings"], manifest["columns"], defaults, notations)

    def _rows(self, cohort: int, workers: Workers) -> PopulationRows:
        parts, checksums = self._parts(cohort), self.manifest["checksums"]
        workers.map(lambda name: _check(parts[name], checksums[name]), parts)
        source = KeptSource(pl.concat(map(scan_part, parts.values())), self.manifest["inputs"])
        return PopulationRows(source, self._spec(cohort), True, self._stored(cohort))


def _fingerprint(manifest: Mapping[str, Any]) -> str:
    keys = ("rows", "spec", "checksums", "notations", "by_decision")
    content = [manifest[key] for key in keys if key in manifest]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _cache_key(manifest: Mapping[str, Any]) -> str:
    return f"{manifest['fingerprint']}-{_made_by()}"


@functools.cache
def _made_by() -> str:
    """Any change of the code, or of what hashes and fits for it, makes an index stale."""
    libraries = " ".join(map(version, ("polars", "scikit-learn")))
    digest = hashlib.sha256(libraries.encode())
    for path in sorted(Path(ifscale.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _check(part: Path, expected: str) -> None:
    try:
        if checksum(part) != expected:
            raise damaged(part, "its checksum is wrong")
    except OSError as error:
        raise damaged(part, error.strerror) from error


def _load_index(file: Path, key: str, storage: Storage) -> list[Fitted] | None:
    try:
        fitted: list[Fitted] | None = (
            load_data(file, key, _CLASSES, storage) if file.exists() else None
        )
    except (OSError, ValueError) as error:
        refusal = damaged(file, error)
        raise refusal.reworded(f"{refusal} Or delete this file, and it is rebuilt.") from error
    return fitted


def _keep_index(fitted: list[Fitted], key: str, folder: Path, progress: Progress) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            save_data(fitted, key, Path(scratch, _INDEX))
            Access.of([folder / _COLUMNS]).restrict(Path(scratch, _INDEX))
            Path(scratch, _INDEX).replace(folder / _INDEX)
    except OSError as error:
        progress.warn(
            f"Cannot keep the new index in {folder}: {error.strerror}. Every run will rebuild it "
            "until one may write there."
        )


def _reader(files: StampedFiles, dropped: Longs, total: int) -> Reader:
    layout = Table({}, [range(total)], dropped)
    parts = files.unchanged()
    sizes = [scan_part(part).select(pl.len()).collect().item() for part in parts.values()]

    def copy_of(part: Content) -> pl.LazyFrame:
        """Polars maps a file, so one that is overwritten meanwhile would kill the process."""
        try:
            return pl.scan_parquet(io.BytesIO(as_bytes(part)))
        finally:
            files.unchanged()

    def read(names: Sequence[str], rows: Longs | None) -> Table:
        if not names:
            return layout
        if rows is not None and not len(rows):
            return read(names, np.zeros(1, np.int64)).subset(rows)
        positions = layout.positions(np.arange(total) if rows is None else rows)
        frames, start = [], 0
        for part, size in zip(files.unchanged().values(), sizes, strict=True):
            inside = positions[slice(*positions.searchsorted([start, start + size]))] - start
            if rows is None:
                frames.append(select(scan_part(part), names).gather(inside))
            elif len(inside):
                frames.append(select(copy_of(part), names).gather(inside).collect().lazy())
            start += size
        with Workers() as workers:
            scan = PolarsSource(pl.concat(frames)).scan(names)
            table = read_table(scan, workers, Silence())
        return replace(table, dropped=dropped) if rows is None else table

    return read
