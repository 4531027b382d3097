"""The settings of a stored result, for an audit that repeats it."""

import glob
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ifscale.catalogue import SIDES
from ifscale.errors import SpecError
from ifscale.redaction import MASK, redact
from ifscale.spec.load import SIMILARITY_KEYS
from ifscale.spec.model import OPTIONS

_SUMMARY = "summary.json"
_PLACES = ("input", "against")
_MAY_HOLD_SECRETS = (*_PLACES, "param", "query", "where", "against_where")


class Earlier(NamedTuple):
    """The result that is repeated."""

    file: Path  # its summary
    keys: dict[str, Any]  # as its audit was given them
    replaced: Collection[str]  # by the flags or keywords of this one
    had_saved_population: bool

    def spec(self) -> dict[str, Any]:
        """Its keys, in the form in which those that are `replaced` can win."""
        keys, replaced = dict(self.keys), {*self.replaced}
        _check_readable({key: keys.get(key) for key in _MAY_HOLD_SECRETS if key not in replaced})
        if replaced & {*SIDES}:
            replaced.update(SIDES)
        if self.had_saved_population:  # which brings its own, even if it was saved anew
            replaced.update(("ranges", "within"))
        # What all similarities share is also for one that a flag names.
        first, *others = keys["similarity"].values()
        shared = {
            key: first[key]
            for key in first.keys() & SIMILARITY_KEYS - replaced
            if all(own.get(key) == first[key] for own in others)
        }
        for table in ("similarity", "decisions"):
            keys[table] = {
                name: {key: own[key] for key in own if key not in {*replaced, *shared}}
                for name, own in keys[table].items()
            }
        return keys | shared


def summary_file(spec: object) -> Path | None:
    """Of the result that `spec` names, if it names one."""
    if not isinstance(spec, str | os.PathLike) or not (name := os.fsdecode(spec)):
        return None
    path = Path(name).absolute()
    file = path / _SUMMARY if os.path.isdir(path) else path  # noqa: PTH112 (it never raises)
    return file if file.name == _SUMMARY else None


def earlier_result(spec: object, overrides: Mapping[str, Any]) -> Earlier | None:
    """None unless `spec` names a result. It reads plain JSON, as Polars may not be loaded yet."""
    if isinstance(spec, str) and "://" in spec:
        raise SpecError(
            f"The spec {redact(spec)} is not local. Copy it here. Of a result, {_SUMMARY} will do."
        )
    if (file := summary_file(spec)) is None:
        return None
    try:
        summary = json.loads(file.read_bytes())
        keys = summary["spec"] | summary.get("spec_as_given", {})
        keys["similarity"] = {
            name: {key: value for key, value in own.items() if value != []}
            for name, own in keys["similarity"].items()
        }
        is_saved = "fingerprint" in (summary.get("against") or {})
    except OSError as error:
        raise SpecError(
            f"Cannot open {file}: {error.strerror}. The spec must be a TOML file, or a folder "
            "that an audit wrote."
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SpecError(f"{file} is damaged, or was not written by ifscale.") from error
    replaced = {key for key, value in overrides.items() if value is not None}
    return Earlier(file, keys, replaced, is_saved)


def as_given(given: Mapping[str, Any], used: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that an audit filled in or guessed at, as they were before."""
    keys = (key for key in {**used, **given} if key not in _PLACES)
    return {key: given.get(key) for key in keys if given.get(key) != used.get(key)}


def _check_readable(keys: Mapping[str, Any]) -> None:
    for key, value in keys.items():
        fix = "as the first argument" if key == "input" else f"with {OPTIONS[key].flag}"
        what = {"input": "input", "against": "population"}.get(key, key)
        if MASK in str(value):
            raise SpecError(
                f"That audit's {what} had a secret, which a result does not keep. "
                f"Give it again {fix}."
            )
        if key not in _PLACES or value is None:
            continue
        if not value:
            raise SpecError(
                f"That audit's {what} was held in memory, so it cannot be read again. "
                f"Give it {fix}."
            )
        for name in value:
            if not ("://" in name or os.path.lexists(name) or glob.glob(name, recursive=True)):  # noqa: PTH207
                raise SpecError(
                    f"That audit's {what} {name} is no longer there. "
                    f"If it has moved, give its new place {fix}."
                )
