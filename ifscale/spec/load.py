"""Turns a spec file, flags and keywords into checked settings."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ifscale.catalogue import DECISION_TYPES, SIDES
from ifscale.errors import Problems, SpecError
from ifscale.phrases import suggestion
from ifscale.redaction import is_secret_name, remember, secrets_in
from ifscale.runtime.encodings import encoding_of
from ifscale.spec import rules
from ifscale.spec.model import (
    KEYS,
    OPTIONS,
    Decision,
    Gates,
    Layout,
    Mode,
    Origin,
    Reading,
    Resources,
    Similarity,
    Spec,
    keys_with,
    usual_lead_below,
)
from ifscale.spec.options import Trait, options_of
from ifscale.spec.rules import TREATMENTS, rivals
from ifscale.spec.saved import brought, read_manifest, saved_folder
from ifscale.spec.values import T, path, table, text, wrong

SpecSource = str | os.PathLike[str] | Mapping[str, Any]

DECISION_KEYS, SIMILARITY_KEYS = options_of(Decision).keys(), options_of(Similarity).keys()

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\})?")


def written_keys(spec: SpecSource | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The keys, unchecked. An override replaces its key's whole value."""
    if isinstance(spec, str | os.PathLike):
        spec = read_file(Path(path("spec", spec)))
    elif not isinstance(spec, Mapping | None):
        raise wrong("spec", spec, "the path of a TOML file, or a mapping of its keys")
    given = {key: value for key, value in overrides.items() if value is not None or key not in KEYS}
    written = {**(spec or {}), **given}
    own = written.get("decisions")
    if "decision" in given and "decisions" not in given and isinstance(own, Mapping):
        # A flag may narrow a spec to some of its decisions.
        chosen = written["decision"] = KEYS["decision"]("decision", given["decision"])
        written["decisions"] = {
            column: setting for column, setting in own.items() if column in chosen
        }
    return written


def load_settings(
    spec: SpecSource | None,
    overrides: Mapping[str, Any],
    population: Mapping[str, Any] | None = None,
) -> tuple[Spec, Resources]:
    """What is not set comes from the keys of the `population`, or of one that `against` names."""
    written = written_keys(spec, overrides)
    if population is None and written.get("against") is not None:
        folder = saved_folder(KEYS["against"]("against", written["against"]))
        population = read_manifest(folder)["spec"] if folder else None
    if population:
        written = _inherited(written, brought(population))
    problems = Problems()
    if written.get("decision") is None and not written.get("decisions"):
        problems.add(SpecError("No decision column is named. Give --decision COLUMN."))
    with problems:
        keys = table(KEYS)("", written)
    problems.raise_any()

    if keys.get("person") == "":
        keys |= {"person": None, "guesses_person": False}
    if "k" in keys:
        keys["k"] = tuple(sorted(keys["k"]))
    keys["gates"] = take_fields(Gates, keys)
    layout, resources = take_fields(Layout, keys), take_fields(Resources, keys)
    for name, kind in {"reading": Reading, "origin": Origin, "mode": Mode}.items():
        keys[name] = take_fields(kind, keys)
    decisions, shared = _take_decisions(layout, keys, problems), _take(keys, SIMILARITY_KEYS)
    named = layout.similarity or {"gower": {}}
    similarities = tuple(Similarity(name, **_merged(shared, own)) for name, own in named.items())
    checked = Spec(decisions, similarities, **keys)
    with problems:
        rules.check("loaded", checked, resources)
    problems.raise_any()
    return checked, resources


def without_population(keys: Mapping[str, Any]) -> dict[str, Any]:
    """One spec can serve `audit` and the commands that have no use for `against`."""
    unused = keys_with(Trait.POPULATION)
    return {key: value for key, value in keys.items() if key not in unused}


def _take_decisions(
    layout: Layout, keys: dict[str, Any], problems: Problems
) -> tuple[Decision, ...]:
    """Removes their keys, and gives them the `lead_below` of their types."""
    shared, own = _take(keys, DECISION_KEYS), layout.decisions
    columns = layout.decision or tuple(own)
    for name in own.keys() - set(columns):
        hint = suggestion(name, columns, "The decision columns are")
        problems.add(SpecError(f"decisions.{name} is not for a decision column. {hint}"))
    decisions = [_decision(column, shared, own.get(column, {})) for column in columns]
    if "within" in shared and not any(decision.within for decision in decisions):
        decisions = [
            replace(decision, within=shared["within"]) for decision in decisions
        ]  # refused
    if "lead_below" in keys:
        return tuple(decisions)
    usual = keys["lead_below"] = usual_lead_below(decisions)
    return tuple(
        replace(own, lead_below=own.lead_below or own.type.lead_below)
        if own.type.lead_below != usual
        else own
        for own in decisions
    )


def _decision(column: str, shared: Mapping[str, Any], own: Mapping[str, Any]) -> Decision:
    usual = shared.get("decision_type", "binary")
    kind = own.get("decision_type", "binary" if own.keys() & set(SIDES) else usual)
    # A column's own way of finding the positives replaces the shared way as a whole.
    unused = set(SIDES if own.keys() & set(SIDES) or kind != usual else ())
    if "within" not in DECISION_TYPES[kind].keys:
        unused.add("within")
    if kind != usual and shared.get("favourable") not in DECISION_TYPES[kind].favourable:
        unused.add("favourable")
    inherited = {key: value for key, value in shared.items() if key not in unused}
    return Decision(column, **{**inherited, **own, "decision_type": kind})


def _inherited(written: Mapping[str, Any], population: Mapping[str, Any]) -> dict[str, Any]:
    """The written keys over the population's, piece by piece, so that a contradiction shows."""
    own = {key: value for key, value in written.items() if value is not None or key not in KEYS}
    checks = {key: KEYS[key] for key in (*SIMILARITY_KEYS, *DECISION_KEYS)}
    checks |= {key: KEYS[key] for key in ("similarity", "decision", "decisions")}
    given = table(checks)("", _take(own, checks))
    shared, theirs = _take(given, SIMILARITY_KEYS), population["similarity"]
    similarities = {}
    for name, settings in given.pop("similarity", {name: {} for name in theirs}).items():
        known = table(KEYS | {"distance": text})("", theirs.get(name, {}))
        similarities[name] = _merged(known, _merged(shared, settings))
    rule, decisions = _take(given, DECISION_KEYS), {}
    columns = given.get("decision") or given.get("decisions") or population["decision"]
    for column in population["decision"] if {*columns} == {*population["decision"]} else columns:
        known = population["decisions"].get(column, {})
        decisions[column] = known | rule | given.get("decisions", {}).get(column, {})
    named = {"similarity": similarities, "decision": list(decisions), "decisions": decisions}
    if "groups" in own and "bands" not in own:
        grouped = _grouped(own["groups"], population)
        named["bands"] = {
            name: edges for name, edges in population["bands"].items() if name in grouped
        }
    return {**population, **own, **named}


def _grouped(groups: object, population: Mapping[str, Any]) -> set[str]:
    """The columns of some groups. `a+b` is two, unless the population has a group of that name."""
    theirs = {name for group in population["groups"] for name in group}
    names = (name for group in KEYS["groups"]("groups", groups) for name in group)
    return {part for name in names for part in ([name] if name in theirs else name.split("+"))}


def take_fields(kind: type[T], keys: dict[str, Any]) -> T:
    """Make a dataclass from the keys that are its fields, and remove them from `keys`."""
    return kind(**_take(keys, kind.__annotations__))


def _take(keys: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: keys.pop(name) for name in names if name in keys}


def read_file(file: Path) -> dict[str, Any]:
    """The keys of a spec file, unchecked, with variables filled in and paths resolved."""
    try:
        raw = file.read_bytes()
        keys = tomllib.loads(raw.decode(encoding_of(raw)))
    except OSError as error:
        raise SpecError(f"Cannot read the spec {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SpecError(f"The spec {file} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"The spec {file} is not valid TOML: {error}.") from error
    keys = expand(keys)
    for key in keys.keys() & OPTIONS.keys():
        if OPTIONS[key].kind.is_path:
            keys[key] = _relative_to(file.parent, keys[key])
    return keys


def _relative_to(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_relative_to(folder, item) for item in value]
    if not isinstance(value, str) or not value or "://" in value:
        return value
    return str(folder / os.path.expanduser(value))  # noqa: PTH111 (it tolerates having no home)


def _merged(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A similarity's own settings over the shared ones. Those by column win column by column."""
    merged = dict(shared)
    treated = {column for treatment in TREATMENTS for column in own.get(treatment, ())}

    def is_replaced(key: str, column: str) -> bool:
        if key == "scale":
            return any(column in own.get(rival, ()) for rival in rivals(shared[key][column]))
        is_rival = column in own.get("scale", ()) and key in rivals(own["scale"][column])
        return is_rival or (key in TREATMENTS and column in treated)

    for key in shared.keys() & {*TREATMENTS, "ranges", "scale"}:
        value = shared[key]
        columns = tuple(column for column in value if not is_replaced(key, column))
        merged[key] = {c: value[c] for c in columns} if isinstance(value, dict) else columns
    for key, value in own.items():
        merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
    return merged


def expand(keys: dict[str, Any]) -> dict[str, Any]:
    """Fill in ${VAR} from the environment, after parsing, so that it can never add a setting."""
    problems = Problems()
    expanded = {key: _expanded(key, value, problems) for key, value in keys.items()}
    problems.raise_any()
    return expanded


def _expanded(key: str, value: Any, problems: Problems) -> Any:
    if isinstance(value, dict):
        return {name: _expanded(f"{key}.{name}", item, problems) for name, item in value.items()}
    if isinstance(value, list):
        return [_expanded(key, item, problems) for item in value]
    if isinstance(value, str):
        with problems:
            value = _VARIABLE.sub(lambda found: _value_of(key, found), value)
            remember(*secrets_in(value))
    return value


def _value_of(key: str, reference: re.Match[str]) -> str:
    name, default = reference["name"], reference["default"]
    if reference[0] == "$${":
        return "${"
    if name is None:
        raise SpecError(
            f"{key} has a malformed variable. Write ${{NAME}} or ${{NAME:-default}}, "
            "or $${ for the characters themselves."
        )
    value = os.environ.get(name) or default
    if value is None:
        raise SpecError(
            f"{key} uses the environment variable {name}, which is empty or not set. "
            f"Set it, or write ${{{name}:-default}}."
        )
    if is_secret_name(name):
        remember(value)
    return value
