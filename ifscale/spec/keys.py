"""Every key of a spec, with the check of its value."""

from collections.abc import Mapping
from typing import Any

from ifscale.errors import SpecError
from ifscale.spec import limits
from ifscale.spec.gates import GATE_KEYS
from ifscale.spec.origin import ORIGIN_KEYS
from ifscale.spec.reading import READING_KEYS
from ifscale.spec.values import (
    Check,
    by_name,
    choice,
    exact_number,
    number,
    path,
    scalar,
    several,
    switch,
    table,
    text,
    whole,
    with_unit,
    wrong,
)

FORMAT = 1

_distance = choice("gower", "hamming")
_columns = several(text)
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def _weight(key: str, value: object) -> float:
    weight = number(0, limits.GREATEST_WEIGHT)(key, value)
    if 0 < weight < limits.LEAST_WEIGHT:
        raise wrong(key, value, f"0, or at least {limits.LEAST_WEIGHT:g}")
    return weight


def _format(key: str, value: object) -> int:
    if value != FORMAT:
        raise SpecError(
            f"This ifscale reads specs of format {FORMAT}, not {value!r}. Upgrade ifscale."
        )
    return FORMAT


DECISION_KEYS: dict[str, Check[Any]] = {
    "positive": several(scalar),
    "negative": several(scalar),
    "threshold": exact_number,
    "favourable": choice("positive", "negative"),
}

SIMILARITY_KEYS: dict[str, Check[Any]] = {
    "features": several(text, least=1, most=limits.FEATURES),
    "categorical": _columns,
    "bins": by_name(several(scalar, least=1)),
    "weights": by_name(_weight),
    "ranges": by_name(several(scalar, least=2, most=2, repeats=True)),
    "ordered": by_name(several(scalar, least=1)),
    "max_distance": number(0),
}


def _similarities(key: str, value: object) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping):
        return {name: {"distance": name} for name in several(_distance, least=1)(key, value)}
    several(text, least=1, most=limits.SIMILARITIES)(key, list(value))
    named = by_name(table({"distance": _distance, **SIMILARITY_KEYS}))(key, value)
    # [similarity.hamming] means what it says, with no need to say it twice.
    return {
        name: {"distance": "hamming" if name == "hamming" else "gower", **own}
        for name, own in named.items()
    }


MODE_KEYS: dict[str, Check[Any]] = {
    "mode": choice("exact", "approx", "sample", "auto"),
    "seed": whole(0, 2**63 - 1),
    "sample_size": whole(1, limits.ROWS),
    "target_recall": number(0, 1),
    "confirm_flags": switch,
    "time_budget": with_unit({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}, "90, 10m or 2h"),
}

RESOURCE_KEYS: dict[str, Check[Any]] = {
    "out": path,
    "sink": text,
    "run_id": lambda key, value: str(scalar(key, value)),
    "threads": whole(1, limits.THREADS),
    "memory_limit": with_unit(_BYTES, "4GB or 512MiB"),
    "work_dir": path,
    "engine": choice("local", "spark"),
    "spark_master": text,
}

KEYS: dict[str, Check[Any]] = {
    "format": _format,
    "input": several(path),
    **READING_KEYS,
    **ORIGIN_KEYS,
    **GATE_KEYS,
    "decision": several(text, least=1, most=limits.DECISIONS),
    "decisions": by_name(table(DECISION_KEYS)),
    **DECISION_KEYS,
    "drop_undecided": switch,
    "id": _columns,
    "groups": several(several(text, least=1)),
    "min_group_size": whole(1, limits.ROWS),
    "exclude": _columns,
    "match": _columns,
    "similarity": _similarities,
    **SIMILARITY_KEYS,
    "k": several(whole(1, limits.K), least=1, most=limits.K_VALUES),
    "delta": number(0, 1),
    "penalty": number(-1, 0),
    "ties": choice("share", "first"),
    "rows": choice("all", "flagged", "none"),
    "reference": several(text),
    "report": switch,
    "no_cases": switch,
    "keep_input": switch,
    **MODE_KEYS,
    **RESOURCE_KEYS,
}
