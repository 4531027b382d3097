"""The shape of a summary's `spec`, which follows from the declared settings."""

import operator
from collections.abc import Mapping
from functools import reduce
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict, get_args, get_origin

from msgspec import Meta

from ifscale.spec.model import Decision, Layout, Mode, Origin, Reading, Similarity, Spec
from ifscale.spec.options import Option, Trait, options_of

# What every summary of format 1 has. It cannot grow, or earlier results would not load.
_REQUIRED = {
    *("format", "decision", "decisions", "similarity", "input", "id", "groups", "exclude", "match"),
    *("k", "delta", "penalty", "ties", "drop_undecided", "min_group_size", "reference", "mode"),
    *("seed", "positive", "negative", "threshold", "favourable", "distance", "features"),
    *("categorical", "bins", "weights", "ranges", "ordered", "max_distance"),
}


def _in_json(hint: Any, *, has_null: bool = True) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is tuple:
        return list[_in_json(parts[0])]  # type: ignore[misc]
    if origin is Mapping:
        return dict[str, _in_json(parts[1])]  # type: ignore[misc]
    if origin is UnionType:
        kept = (part for part in parts if has_null or part is not NoneType)
        numbers = (float if part is int and float in parts else part for part in kept)
        return reduce(operator.or_, map(_in_json, numbers))
    if hint is int:
        return Annotated[int, Meta(extra_json_schema={"minimum": 0})]
    return hint if hint in (bool, float, NoneType, Any) else str  # a date, say


def _keys(name: str, options: Mapping[str, Option], **tables: Any) -> Any:
    hints = {}
    for key, option in options.items():
        hint = _in_json(option.annotation, has_null=Trait.IF_SET not in option.traits)
        if Trait.BARE in option.traits:
            hint = str | hint | None
        hints[key] = tables.get(key, hint) if key in _REQUIRED else NotRequired[hint]
    return TypedDict(name, hints)  # type: ignore[operator]


if TYPE_CHECKING:
    DecisionKeys = dict[str, Any]
    SimilarityKeys = dict[str, Any]
    SpecKeys = dict[str, Any]
else:
    DecisionKeys = _keys("DecisionKeys", options_of(Decision, own=True))
    SimilarityKeys = _keys("SimilarityKeys", options_of(Similarity, own=True))
    SpecKeys = _keys(
        "SpecKeys",
        options_of(Layout, Spec, Mode, Origin, Reading),
        decisions=dict[str, DecisionKeys],
        similarity=dict[str, SimilarityKeys],
    )
