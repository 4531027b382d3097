"""Turns a spec file, flags and keywords into checked settings."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ifscale.errors import Problems, SpecError, about
from ifscale.redaction import is_secret_name, remember, secrets_in
from ifscale.runtime.encodings import encoding_of
from ifscale.spec.decisions import take_decisions
from ifscale.spec.gates import GATE_KEYS, gates_from
from ifscale.spec.keys import DECISION_KEYS, KEYS, SIMILARITY_KEYS
from ifscale.spec.model import Mode, Origin, Reading, Resources, Similarity, Spec
from ifscale.spec.saved import brought, read_manifest, saved_folder
from ifscale.spec.values import T, path, table, text, wrong

SpecSource = str | os.PathLike[str] | Mapping[str, Any]

_PATH_KEYS = ("input", "against", "out", "baseline", "junit", "work_dir")
_TREATMENTS = ("categorical", "bins", "ordered", "vectors")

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
        written["decisions"] = {column: one for column, one in own.items() if column in chosen}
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

    keys.pop("format", None)
    if keys.get("person") == "":
        keys |= {"person": None, "guesses_person": False}
    keys["gates"] = gates_from(_take(keys, GATE_KEYS))
    resources = take_fields(Resources, keys)
    for name, kind in {"reading": Reading, "origin": Origin, "mode": Mode}.items():
        keys[name] = take_fields(kind, keys)
    decisions = take_decisions(keys, problems)
    similarities = _similarities(keys, problems)
    problems.raise_any()
    if "k" in keys:
        keys["k"] = tuple(sorted(keys["k"]))
    checked = Spec(decisions, similarities, **keys)
    if clash := next(_clashes(checked), None):
        raise SpecError(clash)
    return checked, resources


def _clashes(spec: Spec) -> Iterator[str]:
    if spec.against is None and (spec.against_where or spec.against_table):
        yield "against_where and against_table choose the rows of --against. Give that too."
    if spec.against is not None and spec.reference:
        yield (
            "--reference compares the decisions of a row's neighbours, so with --against it would "
            "judge the population and not these rows. Use --leads with --group, or audit one table."
        )
    if spec.against is not None and spec.mode.mode == "approx":
        yield "Approx mode links a table's own rows. With --against, use --mode exact or sample."
    if spec.drivers and spec.decision_types != {"binary"}:
        yield "--drivers needs binary decisions. Leave it out, or give an amount a --threshold."
    if spec.better and "classes" in spec.decision_types:
        yield "better needs to know which decision is favourable, and classes have no order."
    if spec.neighbours and spec.mode.mode != "exact":
        yield "--neighbours lists the exact neighbours of every row. Use --mode exact."


def _inherited(written: Mapping[str, Any], population: Mapping[str, Any]) -> dict[str, Any]:
    """The written keys over the population's, piece by piece, so that a contradiction shows."""
    own = {key: value for key, value in written.items() if value is not None or key not in KEYS}
    checks = {key: KEYS[key] for key in (*SIMILARITY_KEYS, *DECISION_KEYS)}
    checks |= {key: KEYS[key] for key in ("similarity", "decision", "decisions")}
    given = table(checks)("", _take(own, checks))
    shared, theirs = _take(given, SIMILARITY_KEYS), population["similarity"]
    similarities = {}
    for name, settings in given.pop("similarity", {name: {} for name in theirs}).items():
        known = table(SIMILARITY_KEYS | {"distance": text})("", theirs.get(name, {}))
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
    for key in _PATH_KEYS:
        if key in keys:
            keys[key] = _relative_to(file.parent, keys[key])
    return keys


def _relative_to(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_relative_to(folder, one) for one in value]
    if not isinstance(value, str) or not value or "://" in value:
        return value
    return str(folder / os.path.expanduser(value))  # noqa: PTH111 (it tolerates having no home)


def _similarities(keys: dict[str, Any], problems: Problems) -> tuple[Similarity, ...]:
    shared = _take(keys, SIMILARITY_KEYS)
    named = keys.pop("similarity", {"gower": {}})
    similarities = tuple(Similarity(name, **_merged(shared, own)) for name, own in named.items())
    for similarity in similarities:
        seen: dict[str, str] = {}
        for treatment in _TREATMENTS:
            for column in getattr(similarity, treatment):
                if seen.setdefault(column, treatment) != treatment:
                    both = f"{seen[column]} and {treatment}"
                    problems.add(SpecError(f"{column!r} is named in both {both}. Keep one."))
        for column, scale in similarity.scale.items():
            for key in (key for key in _rivals(scale) if column in getattr(similarity, key)):
                problems.add(about(f"scale.{column}", f"cannot go with {key} for it. Keep one."))
    return similarities


def _rivals(scale: object) -> tuple[str, ...]:
    """The keys that leave nothing for this kind of scale to work on."""
    own = ("ordered", "ranges") if isinstance(scale, dict) else ("categorical",)
    return ("bins", "vectors", *own)


def _merged(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A similarity's own settings over the shared ones. Those by column win column by column."""
    merged = dict(shared)
    treated = {column for treatment in _TREATMENTS for column in own.get(treatment, ())}

    def is_replaced(key: str, column: str) -> bool:
        if key == "scale":
            return any(column in own.get(one, ()) for one in _rivals(shared[key][column]))
        is_rival = column in own.get("scale", ()) and key in _rivals(own["scale"][column])
        return is_rival or (key in _TREATMENTS and column in treated)

    for key in shared.keys() & {*_TREATMENTS, "ranges", "scale"}:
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
        return {name: _expanded(f"{key}.{name}", one, problems) for name, one in value.items()}
    if isinstance(value, list):
        return [_expanded(key, one, problems) for one in value]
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
