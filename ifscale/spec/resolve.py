"""Fits a spec to a table's column names, and writes it out again."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from typing import Any

from ifscale.errors import Problems, SpecError, about
from ifscale.escaping import note_as_users
from ifscale.phrases import suggestion
from ifscale.redaction import redact
from ifscale.spec import limits, rules
from ifscale.spec.model import (
    FORMAT,
    OPTIONS,
    Decision,
    Similarity,
    Spec,
    keys_with,
    usual_lead_below,
)
from ifscale.spec.names import Headings
from ifscale.spec.options import Trait, columns_by_key, options_of

# The settings that a column has as a feature. A tolerance may be on any column.
_BY_FEATURE = [
    key for key in columns_by_key(Similarity("")) if key not in ("features", "tolerance")
]


def is_pandas_index(name: str) -> bool:
    """Whether this is what pandas calls an index without a name, when it saves one."""
    return bool(re.fullmatch(r"__index_level_\d+__", name))


def resolve(spec: Spec, columns: Sequence[str], problems: Problems) -> Spec:
    """Give each similarity its features, and note every name that the table lacks."""
    headings = Headings(columns)
    groups = tuple(_split_plus(group, columns) for group in headings.fit_spec(spec).groups)
    spec = headings.fit_spec(replace(spec, groups=groups))
    for reference in spec.reference:
        with problems:
            name, _ = split_reference(reference, [*columns, *spec.group_shares])
            if name not in spec.group_shares:
                group = _split_plus((name,), columns)
                spec = replace(spec, groups=tuple(dict.fromkeys([*spec.groups, group])))
    known, unknown = set(columns), set()
    note_as_users(*columns)
    for key, name in _named_columns(spec):
        if name not in known:
            unknown.add(name)
            hint = suggestion(name, columns, "The columns are")
            if len(columns) == 1:
                hint += " If a text file has more columns, give --delimiter, such as space."
            problems.add(about(key, f"names {name!r}, which is not a column. {hint}"))
    decisions = set(spec.decision_columns)
    others = {*spec.id, *decisions, *spec.group_columns, *spec.match, *spec.carry, spec.person}
    others.add(spec.cluster)
    others.update(spec.weighing, (other.column for other in spec.beside))
    default = tuple(name for name in columns if name not in others and not is_pandas_index(name))
    resolved = replace(
        spec,
        similarities=tuple(
            _with_features(similarity, similarity.features or default, spec.exclude)
            for similarity in spec.similarities
        ),
    )
    for similarity in resolved.similarities:
        with problems:
            _check_features(similarity)
    for fault in rules.faults("resolved", resolved, spec, unknown):
        problems.add(fault)
    return resolved


def unused_settings(written: Spec, resolved: Spec) -> Iterator[str]:
    """Warnings of settings for columns that turned out not to be features."""
    written = Headings([*{*resolved.columns, *resolved.exclude}]).fit_spec(written)
    for key, name in dict.fromkeys(_feature_settings(written)):
        is_stepped = key == "ordered" and any(name in s.tolerance for s in written.similarities)
        if name not in resolved.features and name not in written.exclude and not is_stepped:
            is_group = key == "bins" and name in resolved.group_columns
            advice = f" A group takes bands.{name}." if is_group else ""
            yield f"--{key} names {name!r}, which is not a feature, so it has no effect.{advice}"
    for key, is_set in {
        "lead_below": written.lead_below != usual_lead_below(written.decisions + written.beside),
        "better": written.better,
    }.items():
        if is_set and not written.leads:
            yield f"{OPTIONS[key].flag} has no effect without --leads."


def split_reference(reference: str, columns: Sequence[str]) -> tuple[str, str | None]:
    """The column or A+B, and the value if one is given. Either may hold an equals sign itself."""
    if reference in columns:
        return reference, None
    for name in sorted(columns, key=len, reverse=True):
        if reference.startswith(f"{name}="):
            return name, reference[len(name) + 1 :]
    name, equals, value = reference.partition("=")
    for part in name.split("+"):
        if part not in columns:
            hint = suggestion(part, columns, "The columns are")
            raise about("reference", f"names {part!r}, which is not a column. {hint}")
    return name, value if equals else None


def _split_plus(group: tuple[str, ...], columns: Sequence[str]) -> tuple[str, ...]:
    if len(group) == 1 and group[0] not in columns:
        return tuple(group[0].split("+"))
    return group


def _feature_settings(spec: Spec) -> Iterator[tuple[str, str]]:
    for similarity in spec.similarities:
        for key in _BY_FEATURE:
            yield from ((key, name) for name in getattr(similarity, key))


def _named_columns(spec: Spec) -> Iterator[tuple[str, str]]:
    yield from (("decision", decision.column) for decision in spec.decisions)
    for settings in (spec, *spec.similarities):
        for key, names in columns_by_key(settings).items():
            yield from ((key, name) for name in names)


def _with_features(
    similarity: Similarity, features: Sequence[str], exclude: Sequence[str]
) -> Similarity:
    kept = tuple(name for name in features if name not in exclude)
    by_column: dict[str, Any] = {
        key: {name: value for name, value in getattr(similarity, key).items() if name in kept}
        for key in _BY_FEATURE
        if key != "categorical"
    }
    by_column["ordered"] |= {
        n: order for n, order in similarity.ordered.items() if n in similarity.tolerance
    }
    categorical = tuple(name for name in similarity.categorical if name in kept)
    return replace(similarity, features=kept, categorical=categorical, **by_column)


def _check_features(similarity: Similarity) -> None:
    features = similarity.features
    if not any(similarity.weights.get(name, 1) for name in features):
        raise SpecError(
            f"The similarity {similarity.name!r} has no features to compare rows by. "
            "Name some with --features, with weights above 0."
        )
    if len(features) > limits.FEATURES:
        raise SpecError(
            f"There are {len(features):,} features, and the limit is {limits.FEATURES:,}. "
            "Choose fewer with --features."
        )


def as_keys(spec: Spec) -> dict[str, Any]:
    """The spec as JSON-ready keys, which `load_settings` takes back."""
    keys = asdict(spec)
    if not keys.pop("guesses_person"):
        keys["person"] = spec.person or ""
    decisions = {decision.pop("column"): decision for decision in keys.pop("decisions")}
    similarities = {similarity.pop("name"): similarity for similarity in keys.pop("similarities")}
    keys |= keys.pop("reading") | keys.pop("origin") | keys.pop("mode")
    keys = {key: value for key, value in keys.items() if key in OPTIONS}
    for options, tables in (
        (OPTIONS, [keys]),
        (options_of(Decision, Similarity, own=True), [*decisions.values(), *similarities.values()]),
    ):
        for own in tables:
            for key in own.keys() & options.keys():
                if Trait.IF_SET in options[key].traits and own[key] == options[key].default:
                    del own[key]
    for key in keys_with(Trait.BARE):
        keys[key] = keys[key] if keys[key][1:] else next(iter(keys[key]), None)
    named = {"decision": list(decisions), "decisions": decisions, "similarity": similarities}
    plain: dict[str, Any] = _plain({"format": FORMAT, **named, **keys})
    return redacted(plain)


def redacted(keys: dict[str, Any]) -> dict[str, Any]:
    """Without secrets. A column may be named like one, which makes its setting none."""

    def shown(key: str, value: Any) -> Any:
        if key == "similarity":
            return {name: redacted(own) for name, own in value.items()}
        if isinstance(value, Mapping) and key != "param":
            return {name: redact(setting) for name, setting in value.items()}
        return redact({key: value})[key]

    return {key: shown(key, value) for key, value in keys.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    return str(value) if isinstance(value, Decimal | dt.date | dt.time) else value
