"""The settings that a saved population brings, and the manifest that holds them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ifscale.errors import DataError
from ifscale.spec.model import keys_with
from ifscale.spec.options import Trait

MANIFEST = "population.json"
FORMAT = 2
_SHAPE = {"rows": int, "spec": dict, "columns": list, "checksums": dict, "inputs": list}
_SHAPE |= {"warnings": list, "created": str, "files": list}


def saved_folder(against: Sequence[str]) -> Path | None:
    """The folder, if this names a saved population."""
    if len(against) != 1 or "://" in against[0]:
        return None
    path = Path(against[0])
    folder = path.parent if path.name == MANIFEST else path
    try:
        is_saved = any((folder / name).exists() for name in (MANIFEST, "index.bin"))
    except OSError as error:
        raise _unreadable(folder, error) from error
    return folder if is_saved else None


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise DataError(
                f"The population {folder} has format {manifest['format']}, and this ifscale reads "
                f"up to {FORMAT}. Upgrade ifscale."
            )
        if wrong := [
            key for key, kind in _SHAPE.items() if not isinstance(manifest.get(key), kind)
        ]:
            raise damaged(folder / MANIFEST, f"{wrong[0]} is missing or wrong")
    except OSError as error:
        raise _unreadable(folder / MANIFEST, error) from error
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder / MANIFEST, "it is not the JSON that was written") from error
    return manifest


def brought(spec: Mapping[str, Any]) -> dict[str, Any]:
    keys = keys_with(Trait.BROUGHT)
    return {key: value for key, value in spec.items() if key in keys}


def damaged(file: Path, fault: object) -> DataError:
    return DataError(f"{file} is damaged ({fault}). Restore it, or run ifscale index again.")


def _unreadable(path: Path, error: OSError) -> DataError:
    return DataError(
        f"Cannot open {path}: {error.strerror}. Name a folder that ifscale index wrote, as the "
        "user who owns it."
    )
