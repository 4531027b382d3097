"""The exception family. Each class carries the exit code that the command line gives for it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from ifscale.escaping import inert, lines


class IfscaleError(Exception):
    """The data or the environment stopped the audit."""

    exit_code: ClassVar[int] = 1
    _parts: Sequence["IfscaleError"] = ()
    _key: str | None = None

    def __init__(self, *args: object) -> None:
        super().__init__(
            *(inert(argument) if isinstance(argument, str) else argument for argument in args)
        )

    def reworded(self, text: str) -> Self:
        """The same kind of error, with a text built on this one's, whose lines it keeps."""
        return type(self)(lines(*text.split("\n")))

    def reword(self, worded: Callable[[str, str | None], str]) -> None:
        """Changes its text in place. `worded` also gets the key that the text starts with."""
        for part in self._parts:
            part.reword(worded)
        text = _listed(self._parts) if self._parts else worded(str(self), self._key)
        self.args = (lines(*text.split("\n")),)


class SpecError(IfscaleError):
    """The settings are wrong, or do not fit the table's columns."""

    exit_code = 2


class DataError(IfscaleError):
    """The input cannot be read, or its values cannot be audited."""


class EmptyInputError(DataError):
    """The input has no rows."""

    schema: Mapping[str, Any] = {}  # the types of its columns, where they are known


class OutputError(IfscaleError):
    """The result cannot be written or opened."""


class ResourceError(IfscaleError):
    """The audit does not fit in memory or on disk, or cannot use its work folder."""


def about(key: str, problem: str) -> SpecError:
    """An error that starts with the key of a setting, which `blamed_keys` gives back."""
    error = SpecError(f"{key} {problem}")
    error._key = key
    return error


def blamed_keys(error: IfscaleError) -> set[str | None]:
    return {part._key for part in error._parts or [error]}


class Problems:
    """Gathers errors, so that one run shows everything there is to fix."""

    def __init__(self) -> None:
        self._errors: list[IfscaleError] = []

    def add(self, error: IfscaleError) -> None:
        for part in error._parts or [error]:
            if all(str(part) != str(known) for known in self._errors):
                self._errors.append(part)

    def __enter__(self) -> None:
        """Note an IfscaleError raised in the block, and carry on after it."""

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, IfscaleError):
            self.add(error)
        return isinstance(error, IfscaleError)

    def raise_any(self) -> None:
        if self._errors:
            raise _combined(self._errors)


def _listed(errors: Sequence[IfscaleError]) -> str:
    return lines(f"{len(errors)} problems:", *(f"- {error}" for error in errors))


def _combined(errors: Sequence[IfscaleError]) -> IfscaleError:
    if len(errors) == 1:
        return errors[0]
    kind = type(max(errors, key=lambda error: error.exit_code))
    combined = kind(_listed(errors))
    combined._parts = errors
    return combined
