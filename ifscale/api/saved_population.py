"""A population's folder: its manifest, its columns as Parquet, and its index as a cache."""

import datetime as dt
import functools
import hashlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl

import ifscale
from ifscale.errors import OutputError
from ifscale.insights.leads import LeadModel
from ifscale.model.inputs import KnownVector
from ifscale.model.predictors import Additive, Blend, Curve, Predictor, Regressor, Trees
from ifscale.model.vectors import Projection, VectorTrees
from ifscale.model.verdicts import Misses
from ifscale.neighbours.point_sums import PointSums
from ifscale.neighbours.population import Population
from ifscale.neighbours.records import Measure
from ifscale.neighbours.tree import Index, Sieve, Tree
from ifscale.pipeline.precedents import Fitted, Precedents, Reader
from ifscale.pipeline.reread import keep_input
from ifscale.results.access import Access
from ifscale.results.folder import Kind, Staging, finish_interrupted, staged
from ifscale.results.plain_data import checksum, load_data, save_data
from ifscale.results.rows import Content, as_bytes, scan_part, write_content
from ifscale.results.stamps import StampedFiles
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
from ifscale.sources.base import Source, select
from ifscale.sources.files.formats import kind_by_name
from ifscale.sources.frames import KeptSource, PolarsSource
from ifscale.sources.text.notation import Notation, Notations
from ifscale.spec.load import load_settings
from ifscale.spec.model import Similarity, Spec
from ifscale.spec.resolve import as_keys
from ifscale.spec.saved import FORMAT, MANIFEST, brought, damaged, read_manifest
from ifscale.table.id_index import IdIndex
from ifscale.table.outcomes import Amounts, Outcomes
from ifscale.table.people import Expected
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
        Outcomes,
        Amounts,
        IdIndex,
    ),
    *(Population, Measure, Index, Tree, Sieve, PointSums),
    *(LeadModel, Predictor, Regressor, Additive, Trees, Curve, Blend, Misses, Expected),
    *(KnownVector, Projection, VectorTrees),
)


def claimed(out: str, inputs: Iterable[Path] = ()) -> AbstractContextManager[Staging]:
    """A context in which to `save` to the folder."""
    if "://" in out:
        raise OutputError("A population is saved to a local folder. Copy it elsewhere afterwards.")
    return staged(out, inputs, POPULATION)


def save(precedents: Precedents, staging: Staging, workers: Workers) -> None:
    spec, checksums = precedents.spec, {}

    def keep(name: str, content: Content) -> Content:
        checksums[name] = checksum(staging.write(name, functools.partial(write_content, content)))
        return name

    table = replace(precedents.read(spec.columns, None), places=precedents.fitted.places)
    keep_input(table, keep, workers, _COLUMNS)
    manifest = {
        "format": FORMAT,
        "rows": precedents.described["rows"],
        "spec": brought(as_keys(spec)),
        "columns": list(precedents.columns),
        "notations": {name: asdict(how) for name, how in precedents.fitted.notations.items()},
        "checksums": dict(sorted(checksums.items())),
        "files": [MANIFEST, _INDEX, *sorted(checksums)],
        "inputs": precedents.described["inputs"],
        "warnings": list(precedents.warnings),
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "versions": {"ifscale": ifscale.__version__},
    }
    manifest["fingerprint"] = _fingerprint(manifest)
    staging.write(_INDEX, functools.partial(save_data, precedents.fitted, _cache_key(manifest)))
    staging.commit(manifest)


def load(
    folder: Path,
    fit: Callable[[Source, Spec, Notations], Fitted],
    workers: Workers,
    progress: Progress,
) -> Precedents:
    """`fit` is called only if the index is stale."""
    finish_interrupted(folder := folder.absolute(), POPULATION)
    manifest = read_manifest(folder)
    if manifest.get("fingerprint") != _fingerprint(manifest):
        raise damaged(folder / MANIFEST, "it was changed")
    parts = {name: folder / _COLUMNS / PurePosixPath(name).name for name in manifest["checksums"]}
    files, key = StampedFiles(parts), _cache_key(manifest)
    spec, _ = load_settings(manifest["spec"], {})
    with progress.stage("open", "Opening the population"):
        opened = workers.start(lambda: _load_index(folder / _INDEX, key, workers.storage))
        workers.map(lambda name: _check(parts[name], manifest["checksums"][name]), parts)
        fitted = opened()
    if fitted is None:
        progress.note("The population's index is missing or from another version. Rebuilding it.")
        columns = KeptSource(pl.concat(map(scan_part, parts.values())))
        fitted = fit(columns, spec, _notations(manifest, spec))
        _keep_index(fitted, key, folder, progress)
    if hasattr(os, "getuid") and folder.stat().st_mode & 0o077:
        progress.warn(f"Others can use {folder}, which holds personal data. Run chmod 700 on it.")
    described: Any = {key: manifest[key] for key in ("rows", "inputs", "created", "fingerprint")}
    read = _reader(files, fitted.dropped, manifest["rows"])
    return Precedents(spec, fitted, read, described, manifest["warnings"], manifest["columns"])


def _notations(manifest: Mapping[str, Any], spec: Spec) -> Notations:
    if "notations" in manifest:
        return {name: Notation.of(fields) for name, fields in manifest["notations"].items()}
    # Format 1 has no record, so a column that may have been text gets no benefit of the doubt.
    files = (
        Path(file["path"]) for file in manifest["inputs"] if file["kind"] in ("file", "object")
    )
    was_text = any(kind_by_name(file) not in ("parquet", "arrow") for file in files)
    named = spec.reading.columns_by_key
    parsed = spec.columns if was_text else (*named["number_columns"], *named["recode"])
    return dict.fromkeys(parsed, Notation(parsed=True, units=None))


def _fingerprint(manifest: Mapping[str, Any]) -> str:
    keys = ("rows", "spec", "checksums", "notations")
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


def _load_index(file: Path, key: str, storage: Storage) -> Fitted | None:
    try:
        fitted: Fitted | None = load_data(file, key, _CLASSES, storage) if file.exists() else None
    except (OSError, ValueError) as error:
        refusal = damaged(file, error)
        raise refusal.reworded(f"{refusal} Or delete this file, and it is rebuilt.") from error
    return fitted


def _keep_index(fitted: Fitted, key: str, folder: Path, progress: Progress) -> None:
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
