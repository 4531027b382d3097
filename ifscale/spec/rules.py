"""The combinations of settings that have no meaning."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from ifscale.catalogue import DECISION_TYPES
from ifscale.errors import Problems, SpecError, about
from ifscale.spec.model import Resources, Spec

_TYPE_OF_KEY = {key: name for name, own in reversed(DECISION_TYPES.items()) for key in own.keys}
TREATMENTS = ("categorical", "bins", "ordered", "vectors")

# By occasion, each message with its test of the Spec and the Resources. A test that gives a list
# is broken once for each item, which fills the message's braces.
RULES: dict[str, dict[str, Callable[[Spec, Any], object]]] = {
    "loaded": {
        "Give either --table or --query, not both.": lambda s, r: s.origin.table and s.origin.query,
        "Give {!r} either a threshold, or positive and negative values.": lambda s, r: [
            d.column for d in s.decisions if d.threshold is not None and (d.positive or d.negative)
        ],
        "--{} is for --decision-type {}, and {!r} has the type {}. Change the type, or leave it "
        "out.": lambda s, r: [
            (key, kind, d.column, d.decision_type)
            for d in s.decisions
            for key, kind in _TYPE_OF_KEY.items()
            if key not in d.type.keys and getattr(d, key) not in (None, ())
        ],
        "--favourable cannot be {!r} for {!r}, which has the type {}. {}.": lambda s, r: [
            (d.favourable, d.column, d.decision_type, f"Write {fix}" if fix else "Leave it out")
            for d in s.decisions
            if d.favourable not in (None, *d.type.favourable)
            for fix in [" or ".join(d.type.favourable)]
        ],
        "{!r} is named in both --{} and --{}. Keep one.": lambda s, r: [
            (column, *keys[:2])
            for similarity in s.similarities
            for column in sorted(similarity.named)
            if (keys := [key for key in TREATMENTS if column in getattr(similarity, key)])[1:]
        ],
        "scale.{} cannot go with --{} for it. Keep one.": lambda s, r: [
            (column, key)
            for similarity in s.similarities
            for column, scale in similarity.scale.items()
            for key in rivals(scale)
            if column in getattr(similarity, key)
        ],
        "--against-where and --against-table choose the rows of --against. Give that too.": (
            lambda s, r: s.against is None and (s.against_where or s.against_table)
        ),
        "Approx mode links a table's own rows. With --against, use --mode exact or sample.": (
            lambda s, r: s.against is not None and s.mode.mode == "approx"
        ),
        "--better needs to know which decision is favourable, and classes have no order.": (
            lambda s, r: s.better and not all(d.type.favourable for d in s.decisions)
        ),
        "--neighbours lists the exact neighbours of every row. Use --mode exact.": (
            lambda s, r: s.neighbours and s.mode.mode != "exact"
        ),
    },
    # Once the features are known. In place of the Resources, these get the Spec as written.
    "resolved": {
        "The decision {!r} cannot be a feature. Remove it there.": (
            lambda s, w: _decisions_in(s, s.features)
        ),
        "The decision {!r} cannot be in --match. Remove it.": lambda s, w: _decisions_in(
            s, s.match
        ),
        "The decision {!r} cannot also be a weight or a share. Keep one role.": (
            lambda s, w: _decisions_in(s, s.weighing)
        ),
        "tolerance.{} is on a decision, so neighbours would agree by design. Remove it.": (
            lambda s, w: _decisions_in(s, _tolerated(s))
        ),
        "--bands names {0!r}, which is not a group. Add --group {0}.": lambda s, w: [
            name for name in s.bands if name not in s.group_columns
        ],
        "The id {!r} cannot be in --bands. Remove it there.": lambda s, w: [
            name for name in s.id if name in s.bands
        ],
        "--person names {!r}, which cannot also be {}. Keep one.": lambda s, w: [
            (s.person, role)
            for role, names in {
                "the decision": s.decision_columns,
                "a feature": s.features,
                "in --match": s.match,
                "in --tolerance": _tolerated(s),
            }.items()
            if s.person in names
        ],
        "--carry names {!r}, but a decision or a feature is not carried. Keep one.": lambda s, w: [
            *_decisions_in(s, s.carry),
            *(name for name in s.carry if name in s.features),
        ],
        "--better names {!r}, which is not a feature. Add it there, or remove it.": lambda s, w: [
            name for name in s.better if name not in s.features
        ],
        "--better needs --favourable, to know which decision is good for the person. Set it.": (
            lambda s, w: s.better and not all(d.favourable for d in s.decisions)
        ),
        "Leads need a feature that is not a group. Name one with --features.": (
            lambda s, w: s.leads and s.features and not s.modelled
        ),
        "group_shares.{} has the name of another group. Give it one of its own.": lambda s, w: [
            name for name in map("+".join, s.groups) if name in s.group_shares
        ],
        "{!r} can only be a vector, in every similarity. Remove its other use.": (
            lambda s, w: sorted(w.vectors.intersection(_plain_columns(s)))
        ),
        "ranges.{} has no meaning for a cosine. Remove it.": lambda s, w: [
            name
            for similarity in s.similarities
            for name in similarity.ranges
            if similarity.vectors.get(name) == "cosine"
        ],
    },
    "command": {  # in Python, a result is held in memory
        "--{} writes to the result folder. Give --out DIR.": lambda s, r: [
            key.replace("_", "-")
            for key in ("report", "keep_input", "neighbours")
            if getattr(s, key) and not r.out
        ],
    },
    "compare": {
        "compare has no approximate search to try with --against. Leave that out.": (
            lambda s, r: s.against is not None
        ),
    },
    "spark": {
        "A Spark session, master or DataFrame needs the spark engine, not local. So does "
        "--shard-rows.": lambda s, r: r.engine == "local",
        "Spark runs --mode exact and --mode sample. Use --engine local for approx.": (
            lambda s, r: r.engine != "local" and s.mode.mode == "approx"
        ),
    },
}


def faults(
    occasion: str, spec: Spec, other: Resources | Spec | None, unknown: Collection[str] = ()
) -> Iterator[SpecError]:
    """A column that is `unknown` has a fault of its own, and needs no other."""
    for message, test in RULES[occasion].items():
        found = test(spec, other)
        for item in found if isinstance(found, list) else [()] if found else []:
            if item in unknown:
                continue
            items = item if isinstance(item, tuple) else (item,)
            first = message.partition(" ")[0]
            text, key = message.format(*items), first.format(*items)
            yield about(key, text[len(key) + 1 :]) if ".{" in first else SpecError(text)


def check(occasion: str, spec: Spec, resources: Resources | None = None) -> None:
    problems = Problems()
    for fault in faults(occasion, spec, resources or Resources()):
        problems.add(fault)
    problems.raise_any()


def rivals(scale: object) -> tuple[str, ...]:
    """The keys that leave nothing for this kind of scale to work on."""
    own = ("ordered", "ranges") if isinstance(scale, dict) else ("categorical",)
    return ("bins", "vectors", *own)


def _decisions_in(spec: Spec, names: Collection[str]) -> list[str]:
    return [decision.column for decision in spec.decisions if decision.column in names]


def _tolerated(spec: Spec) -> list[str]:
    return [name for similarity in spec.similarities for name in similarity.tolerance]


def _plain_columns(spec: Spec) -> Iterator[str]:
    """Those that some role reads as one value a row."""
    yield from (*spec.id, *spec.limiting, *spec.group_columns, *spec.weighing)
    yield from spec.decision_columns
    for similarity in spec.similarities:
        yield from (name for name in similarity.features if name not in similarity.vectors)
