"""Fits a spec to a table's column names, and writes it out again."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from typing import Any

from ifscale.errors import Problems, SpecError
from ifscale.phrases import quoted, suggestion
from ifscale.redaction import redact
from ifscale.spec import limits
from ifscale.spec.keys import FORMAT
from ifscale.spec.model import AMOUNT_LEAD_BELOW, Similarity, Spec
from ifscale.spec.names import Headings

_BY_FEATURE = ("categorical", "bins", "weights", "ranges", "ordered", "scale", "vectors")
# So that an audit without them has the same settings as one of an earlier version.
_STATED_IF_SET: dict[str, object] = {"decision_type": "binary", "group_shares": {}, "vectors": {}}
_STATED_IF_SET |= dict.fromkeys(["within", "lead_below", "row_weight"])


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
                spec = replace(spec, groups=tuple(dict.fromkeys([*spec.groups, (name,)])))
    known = set(columns)
    for key, name in _named_columns(spec):
        if name not in known:
            hint = suggestion(name, columns, "The columns are")
            if len(columns) == 1:
                hint += " If a text file has more columns, give --delimiter, such as space."
            problems.add(SpecError(f"{key} names {name!r}, which is not a column. {hint}"))
    decisions = {decision.column for decision in spec.decisions}
    others = {*spec.id, *decisions, *spec.group_columns, *spec.match, *spec.carry, spec.person}
    others.update(spec.weighing)
    default = tuple(name for name in columns if name not in others and not is_pandas_index(name))
    resolved = replace(
        spec,
        similarities=tuple(
            _with_features(one, one.features or default, spec.exclude) for one in spec.similarities
        ),
    )
    for similarity in resolved.similarities:
        with problems:
            _check_features(similarity, decisions)
    if matched := sorted(decisions.intersection(spec.match)):
        problems.add(SpecError(f"The decision {quoted(matched)} cannot be in match. Remove it."))
    for name in (name for name in spec.bands if name in known - {*spec.group_columns}):
        problems.add(SpecError(f"bands names {name!r}, which is not a group. Add --group {name}."))
    if banded := [name for name in spec.id if name in spec.bands]:
        problems.add(SpecError(f"The id {quoted(banded)} cannot be in bands. Remove it there."))
    for problem in (
        *_limit_problems(resolved),
        *_lead_problems(resolved, known),
        *_weight_problems(spec),
        *_vector_problems(resolved, spec.vectors),
    ):
        problems.add(SpecError(problem))
    return resolved


def _limit_problems(spec: Spec) -> Iterator[str]:
    decisions = [decision.column for decision in spec.decisions]
    within = [name for one in spec.similarities for name in one.tolerance]
    for name in (name for name in decisions if name in within):
        yield f"tolerance.{name} is on a decision, so neighbours would agree by design. Remove it."
    roles = {"the decision": decisions, "a feature": spec.features, "in match": spec.match}
    for role, names in {**roles, "in tolerance": within}.items():
        if spec.person in names:
            yield f"person names {spec.person!r}, which cannot also be {role}. Keep one."


def _vector_problems(spec: Spec, written: set[str]) -> Iterator[str]:
    decisions = [one.column for one in spec.decisions]
    others = [*spec.id, *decisions, *spec.limiting, *spec.group_columns, *spec.weighing]
    others += (n for one in spec.similarities for n in one.features if n not in one.vectors)
    if taken := sorted(written.intersection(others)):
        yield f"{quoted(taken)} can only be a vector, in every similarity. Remove its other use."
    for one in spec.similarities:
        for name in (name for name in one.ranges if one.vectors.get(name) == "cosine"):
            yield f"ranges.{name} has no meaning for a cosine. Remove it."
    for flag, is_set in {
        "--leads": spec.leads,
        "--reference": spec.reference,
        "--drivers": spec.drivers,
    }.items():
        if is_set and spec.vectors:
            yield (
                f"{flag} rests on a model that cannot read vectors ({quoted(spec.vectors)}), "
                "and would take all that it explains for unfairness. Leave out one or the other."
            )


def _weight_problems(spec: Spec) -> Iterator[str]:
    for name in {"+".join(group) for group in spec.groups}.intersection(spec.group_shares):
        yield f"group_shares.{name} has the name of another group. Give it one of its own."
    if taken := [one.column for one in spec.decisions if one.column in spec.weighing]:
        yield f"The decision {quoted(taken)} cannot also be a weight or a share. Keep one role."


def _lead_problems(spec: Spec, columns: set[str]) -> Iterator[str]:
    decisions = [decision.column for decision in spec.decisions]
    if taken := [name for name in spec.carry if name in (*decisions, *spec.features)]:
        yield f"carry names {quoted(taken)}, but a decision or a feature is not carried. Keep one."
    if others := [name for name in spec.better if name in columns and name not in spec.features]:
        yield f"better names {quoted(others)}, which is not a feature. Add it there, or remove it."
    if spec.better and not all(decision.favourable for decision in spec.decisions):
        yield "better needs favourable, to know which decision is good for the person. Set it."
    if spec.leads and spec.features and not spec.modelled:
        yield "Leads need a feature that is not a group. Name one with --features."


def unused_settings(written: Spec, resolved: Spec) -> Iterator[str]:
    """Warnings of settings for columns that turned out not to be features."""
    written = Headings([*{*resolved.columns, *resolved.exclude}]).fit_spec(written)
    for key, name in dict.fromkeys(_feature_settings(written)):
        is_stepped = key == "ordered" and any(name in s.tolerance for s in written.similarities)
        if name not in resolved.features and name not in written.exclude and not is_stepped:
            is_group = key == "bins" and name in resolved.group_columns
            advice = f" A group takes bands.{name}." if is_group else ""
            yield f"{key} names {name!r}, which is not a feature, so it has no effect.{advice}"
    usual = AMOUNT_LEAD_BELOW if written.decision_types == {"amount"} else Spec.lead_below
    for key, is_set in {
        "lead_below": written.lead_below != usual,
        "better": written.better,
    }.items():
        if is_set and not written.leads:
            yield f"{key} has no effect without --leads."


def split_reference(reference: str, columns: Sequence[str]) -> tuple[str, str]:
    """The column and the value of COLUMN=VALUE. Either may hold an equals sign itself."""
    for name in sorted(columns, key=len, reverse=True):
        if reference.startswith(f"{name}="):
            return name, reference[len(name) + 1 :]
    hint = suggestion(reference.partition("=")[0], columns, "The columns are")
    raise SpecError(f"reference must be COLUMN=VALUE, not {reference!r}. {hint}")


def _split_plus(group: tuple[str, ...], columns: Sequence[str]) -> tuple[str, ...]:
    if len(group) == 1 and group[0] not in columns:
        return tuple(group[0].split("+"))
    return group


def _feature_settings(spec: Spec) -> Iterator[tuple[str, str]]:
    for similarity in spec.similarities:
        for key in _BY_FEATURE:
            yield from ((key, name) for name in getattr(similarity, key))


def _named_columns(spec: Spec) -> Iterator[tuple[str, str]]:
    named = {
        "decision": [decision.column for decision in spec.decisions],
        "id": spec.id,
        "groups": spec.group_columns,
        "bands": tuple(spec.bands),
        "group_shares": spec.share_columns,
        "row_weight": () if spec.row_weight is None else (spec.row_weight,),
        "features": spec.features,
        "exclude": spec.exclude,
        "match": spec.match,
        "person": () if spec.person is None else (spec.person,),
        "tolerance": [name for one in spec.similarities for name in one.tolerance],
        "carry": spec.carry,
        "better": tuple(spec.better),
    }
    yield from ((key, name) for key, names in named.items() for name in names)
    yield from _feature_settings(spec)


def _with_features(one: Similarity, features: Sequence[str], exclude: Sequence[str]) -> Similarity:
    kept = tuple(name for name in features if name not in exclude)
    by_column: dict[str, Any] = {
        key: {name: value for name, value in getattr(one, key).items() if name in kept}
        for key in _BY_FEATURE[1:]
    }
    by_column["ordered"] |= {n: order for n, order in one.ordered.items() if n in one.tolerance}
    categorical = tuple(name for name in one.categorical if name in kept)
    return replace(one, features=kept, categorical=categorical, **by_column)


def _check_features(similarity: Similarity, decisions: set[str]) -> None:
    features = similarity.features
    if leaked := sorted(decisions.intersection(features)):
        raise SpecError(f"The decision {quoted(leaked)} cannot be a feature. Remove it there.")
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
    decisions = {one.pop("column"): one for one in keys.pop("decisions")}
    similarities = {one.pop("name"): one for one in keys.pop("similarities")}
    for own in (keys, *decisions.values(), *similarities.values()):
        for key in [key for key, unset in _STATED_IF_SET.items() if own.get(key, ...) == unset]:
            del own[key]
    optional = keys.pop("reading") | keys.pop("origin")
    keys |= {key: value for key, value in optional.items() if value is not None}
    keys |= keys.pop("mode")
    for key in ("id", "reference"):  # a list only if there are several
        keys[key] = keys[key] if keys[key][1:] else next(iter(keys[key]), None)
    named = {"decision": list(decisions), "decisions": decisions, "similarity": similarities}
    plain: dict[str, Any] = _plain({"format": FORMAT, **named, **keys})
    return redacted(plain)


def redacted(keys: dict[str, Any]) -> dict[str, Any]:
    """Without secrets. A column may be named like one, which makes its setting none."""

    def shown(key: str, value: Any) -> Any:
        if key == "similarity":
            return {name: redacted(own) for name, own in value.items()}
        return (
            value
            if key in ("scale", "tolerance", "better", "group_shares", "vectors")
            else redact({key: value})[key]
        )

    return {key: shown(key, value) for key, value in keys.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(one) for one in value]
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    return str(value) if isinstance(value, Decimal | dt.date | dt.time) else value
