"""Notices audited rows that are in the population too, where no id or place tells which."""

from collections.abc import Collection, Mapping

import numpy as np

from ifscale.errors import DataError
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array, Doubles, Words
from ifscale.similarity.known import KnownColumn
from ifscale.table.table import Table
from ifscale.table.vectors import as_vectors

SAMPLE = 10_000
_MIX, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_FEWEST_COPIES, _LEAST_SHARE = 5, 0.01
_TIMES_AS_MANY = 3  # new rows may well crowd where the population does
_MOST_USUAL = 0.8  # beyond this share, even a table of nothing but copies is no surprise
_BY_CHANCE = 1e-4


def row_hashes(
    known: Mapping[str, KnownColumn], vectors: Collection[str], table: Table, out: Words
) -> Words:
    """Of what each row is compared by, in the population's terms. `out` starts as zeros."""
    readers = [known[name].numbers(table.columns[name]) for name in sorted(known)]
    for chunk, span in enumerate(table.spans):
        hashes = out[span.start : span.stop]
        for read in readers:
            _mix(hashes, read(chunk))
        for column in (as_vectors(table.columns[name]) for name in sorted(vectors)):
            present = column.present(chunk)
            own = hashes[present]
            for numbers in column.matrix(chunk).T:
                _mix(own, numbers.astype(np.float64))
            hashes[present] = own
    return out


def _mix(hashes: Words, numbers: Doubles) -> None:
    bits = np.where(np.isnan(numbers), ~np.uint64(0), numbers.view(np.uint64))
    hashes ^= bits ^ (bits >> _HALF)
    hashes *= _MIX
    hashes ^= hashes >> _HALF


def occurrences(ascending: Words, sought: Words) -> Array:
    return ascending.searchsorted(sought, "right") - ascending.searchsorted(sought)


def check_copies(audited: Array, population: Array) -> None:
    """Each has, for a sample of its rows, how many of the population's rows are equal to it."""
    rows, copies = len(audited), int(np.count_nonzero(audited))
    if not copies or copies < min(rows, _FEWEST_COPIES):
        return
    twins = int(np.count_nonzero(population > 1))
    share, usual = copies / rows, (twins + 1) / (len(population) + 2)
    is_far_more = share >= _TIMES_AS_MANY * usual + _LEAST_SHARE or (
        copies == rows and usual <= _MOST_USUAL
    )
    # Chernoff's bound on the log of the chance that new rows have so many copies.
    log_chance = copies * np.log(usual / share)
    if copies < rows:
        log_chance += (rows - copies) * np.log((1 - usual) / (1 - share))
    if is_far_more and log_chance < np.log(_BY_CHANCE):
        raise DataError(
            f"Of {counted(rows, 'audited row')} checked, {share:.0%} have an exact copy in the "
            f"population, against {twins / len(population):.0%} of its own rows. They seem to be "
            "in it too, and each would vouch for itself. Give both the same --id, or take these "
            "rows out of the population."
        )
