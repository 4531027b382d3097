"""What the model is asked about a decision, and what its answers say of each row's own."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ifscale.runtime.arrays import Array, Bytes, Doubles
from ifscale.table.outcomes import Amounts, Outcomes
from ifscale.table.people import Expected

# The model's log-odds are shrunk by this. It is surest where it has seen least, and a false lead
# costs a reviewer more than a borderline one that is missed.
_CAUTION = 0.8
# Rows are sorted into strata by the model's verdict alone, never by their own decision: by what
# it expects, and by how likely that leaves a lead. The last is of cases too doubtful to be one.
VERDICTS, _STEPS = 6, 20
STRATA = VERDICTS * _STEPS + 1
_STEP = 1.5  # each stratum's doubt is this factor below the last one's


class Misses(NamedTuple):
    """How a model of amounts fared on the sampled rows, each of which it had not seen."""

    sizes: Doubles  # of the residuals, ascending
    spreads: Doubles  # the sizes that it foresaw, ascending
    edges: Doubles  # that cut its amounts into verdicts


def modelled_classes(outcomes: Outcomes) -> Sequence[int]:
    """Each is set against the rest. Of two, one says it all; an amount counts as one."""
    return range(len(outcomes.labels)) if len(outcomes.labels) > 2 else [1]


def target_of(outcomes: Outcomes, number: int) -> Array:
    return outcomes.values if outcomes.kind != "classes" else outcomes.values == number


def targets_of(outcomes: Outcomes) -> Iterator[Array]:
    return (target_of(outcomes, number) for number in modelled_classes(outcomes))


def expected_from(
    predictions: Sequence[Doubles], outcomes: Outcomes, misses: Misses | None, below: float
) -> Expected:
    """From the predictions for each of the `modelled_classes`."""
    own = outcomes.values
    if misses and outcomes.amounts:
        return _of_amounts(predictions[0], own, misses, outcomes.amounts)
    if len(predictions) == 1:
        odds = (predictions[0] / (1 - predictions[0])) ** _CAUTION
        by_class = np.array([np.ones(len(odds)), odds])
    else:
        by_class = np.array(predictions) ** _CAUTION
    by_class /= by_class.sum(axis=0)
    doubt = by_class.sum(axis=0, where=by_class < below)
    strata = _strata(by_class.argmax(axis=0) % VERDICTS, doubt / below)
    return Expected(by_class[own.astype(np.intp), np.arange(len(own))], None, strata)


def _of_amounts(predicted: Doubles, amounts: Doubles, misses: Misses, scale: Amounts) -> Expected:
    sizes, rows = np.abs(amounts - predicted[:, 0]), len(misses.sizes)
    as_large = (rows - misses.sizes.searchsorted(sizes)).astype(float)
    is_beyond = as_large == 0  # all that were sampled, and still to be ranked
    as_large[is_beyond] = misses.sizes[-1] / sizes[is_beyond]
    narrower = misses.spreads.searchsorted(predicted[:, 1]).clip(max=rows - 1) / rows
    strata = _strata(misses.edges.searchsorted(predicted[:, 0]), 1 - narrower)
    return Expected(as_large / rows, sizes > scale.allowed(predicted[:, 0]), strata)


def _strata(verdicts: Array, doubt: Doubles) -> Bytes:
    steps = np.clip(-np.log(np.maximum(doubt, 1e-300)) / math.log(_STEP), 0, _STEPS - 1)
    strata = np.where(doubt > 0, verdicts * _STEPS + steps.astype(np.uint8), STRATA - 1)
    return strata.astype(np.uint8)
