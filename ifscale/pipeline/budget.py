"""Works out what an audit needs before it reads, and refuses one that cannot fit."""

import shutil

import numpy as np
import polars as pl

from ifscale.errors import ResourceError
from ifscale.model.size import reserve_models, sample_plan
from ifscale.outcomes.base import outcome_types
from ifscale.phrases import counted, size
from ifscale.runtime.storage import Storage
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Scan
from ifscale.spec.model import Spec
from ifscale.table.columns import is_quantity
from ifscale.table.vectors import item_type

# Measured on the benchmark's tables.
_LIBRARIES = 200_000_000
_CHUNKS_OF_A_THREAD = 170_000_000
_LEAF_FILL = 0.6
_ROW_RECORD = 80
_LINK = 55  # all that approx mode holds for one link of its graph
_PYNNDESCENT = 500_000_000
_TO_COUNT_LEADS = 16


def check_fit(scan: Scan, spec: Spec, workers: Workers, *, holds_rows: bool, keeps: bool) -> None:
    """Reserve the memory that cannot spill, and check that the rest has room on disk."""
    storage, rows = workers.storage, scan.rows or 0
    audit = f"An audit of {counted(rows, 'row')}" if rows else "An audit"
    busy = min(workers.threads, 1 + rows / 1_000_000) if rows else workers.threads
    fixed = _LIBRARIES + int(busy * _CHUNKS_OF_A_THREAD)
    per_row = 4 + 3 * len(spec.decisions) + 2 * len(spec.groups) + 24 * bool(spec.match)
    per_row += 8 * (
        len(spec.weighing) + sum(decision.type.is_numeric for decision in spec.decisions)
    )
    if spec.against is not None:  # the chance, and the row with the same id
        per_row += 28 + 8 * len(spec.decisions)
    storage.reserve(fixed + per_row * rows, audit, "use fewer --threads")
    cases = len(spec.decisions) * len(spec.k) * len(spec.similarities)
    if holds_rows and spec.rows == "all" and spec.mode.mode != "sample":
        storage.reserve(_ROW_RECORD * cases * rows, "Holding every row's scores", "give out=")
    if holds_rows and spec.neighbours:
        listed = sum(spec.k) * len(spec.similarities) * rows
        storage.reserve(_ROW_RECORD * listed, "Holding every row's neighbours", "give out=")
    if spec.neighbours:
        storage.reserve(8 * rows, "Listing neighbours", "leave out --neighbours")
    if spec.mode.mode == "approx":
        fix = "use --mode sample or --mode exact, which can spill to disk"
        storage.reserve(approx_memory(spec, rows), "Approx mode", fix)
    if spec.leads:
        storage.reserve(_TO_COUNT_LEADS * rows, "Finding leads", "leave out --leads")
    if spec.drivers or (spec.leads and spec.against is None):
        # The fit reserves anew, once it knows the rows.
        is_category = np.array([not is_quantity(scan.schema[name]) for name in spec.features])
        sampled, folds = sample_plan(rows, len(is_category))
        reserve_models(storage, min(rows, sampled), folds, is_category)
    if spec.reference and spec.mode.mode in ("exact", "auto"):
        per_row = 120
        storage.reserve(per_row * rows, "Comparing groups", "use --mode sample")
    _check_disk(storage, rows * bytes_a_row(scan.schema, spec), keeps, audit)


def _has_wide_sums(spec: Spec) -> bool:
    return any(kind.summand_type != np.uint8 for kind in outcome_types(spec))


def approx_memory(spec: Spec, rows: int) -> int:
    return _PYNNDESCENT + rows * (12 * len(spec.features) + _LINK * (25 + spec.k[-1]))


def bytes_a_row(schema: pl.Schema, spec: Spec) -> int:
    """Of the arrays that can spill, if no row has a duplicate."""

    def stored(name: str) -> int:
        if name in spec.vectors:  # the length of a list is not known until it is read
            return int(
                getattr(schema[name], "size", 1) * np.dtype(item_type(schema[name])).itemsize
            )
        return 8 if schema[name].is_float() else 3 if is_quantity(schema[name]) else 1

    packed = sum(map(stored, spec.features))
    tiles = sum(4 if is_quantity(schema[name]) else 1 for name in spec.features) / _LEAF_FILL
    summands = 1 + sum(kind.usual_width for kind in outcome_types(spec))
    answers = 4 + len(spec.k) * (8 + 12 * summands * (1 + _has_wide_sums(spec)))
    return int(max(2 * packed, packed + 1.2 * tiles) + 24 + answers * len(spec.similarities))


def _check_disk(storage: Storage, amount: int, keeps: bool, audit: str) -> None:
    needed = amount * (keeps + (not storage.fits(amount)))
    if not needed:
        return
    held = sum(file.stat().st_size for file in storage.folder.glob("*/*")) if keeps else 0
    free = shutil.disk_usage(storage.folder).free + held
    if needed > free:
        raise ResourceError(
            f"{audit} needs up to {size(needed)} on disk, and {storage.folder} has {size(free)}. "
            "Name a larger disk with --work-dir, raise --memory-limit, or use fewer features."
        )
