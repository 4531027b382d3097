"""What the declaration of a setting is made of. The declarations are in `model`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from enum import Flag, auto
from typing import Any, Literal, NamedTuple

from ifscale.spec import values
from ifscale.spec.values import Check


class Trait(Flag):
    NONE = 0
    FIRST = auto()  # the short help shows it
    NEIGHBOURS = auto()  # `Neighbours` and `scorer` take it
    OWN = auto()  # only in [decisions.NAME] or [similarity.NAME]
    POPULATION = auto()  # it names the population, so `index` and `learn` pass it over

    # A baseline must be equal in a setting that has none of these.
    MAY_DIFFER = auto()
    SCOPE = auto()  # it changes which records there are, and not their figures
    ESTIMATE = auto()  # it means nothing in exact mode
    WRITING = auto()
    OUTPUT = WRITING | MAY_DIFFER  # it changes only what is written, so a report omits it

    BROUGHT = auto()  # a saved population gives it to an audit that does not set it
    BUILT_IN = auto()
    FIXED = BUILT_IN | BROUGHT  # and the audit cannot set it otherwise

    IF_SET = auto()  # a summary omits its default. Give it to a new setting, for baselines' sake
    BARE = auto()  # a summary holds a list only if there are several


class Kind(NamedTuple):
    """A type of value, as each kind of caller writes it."""

    check: Check[Any]
    typed: str  # the keyword's annotation
    metavar: str = ""
    form: Literal["switch", "one", "repeated", "commas", "pairs"] | None = "one"  # None: no flag
    read: Callable[[str], Any] = str  # of the word after the flag
    choices: tuple[str, ...] = ()
    columns: Callable[[Any], Iterable[str]] | None = None  # those that a checked value names
    is_path: bool = False


class Option(NamedTuple):
    heading: str
    kind: Kind
    default: Any
    help: str
    traits: Trait
    flag: str  # also for a key that has none, as messages name it
    annotation: Any = None  # of the checked value


def section(heading: str, usual: Trait = Trait.NONE) -> Callable[..., Any]:
    """Gives the function that declares a field as an option under this heading of the help."""

    def declare(
        kind: Kind, default: Any, help: str, traits: Trait = Trait.NONE, flag: str = ""
    ) -> Any:
        metadata = {"option": Option(heading, kind, default, help, usual | traits, flag)}
        if default == {}:
            return field(default_factory=dict, metadata=metadata)
        return field(default=default, metadata=metadata)

    return declare


def options_of(*classes: Any, own: bool = False) -> dict[str, Option]:
    """With `own`, also those that only a decision's or a similarity's own table takes."""
    return {
        found.name: option._replace(
            flag=option.flag or f"--{found.name.replace('_', '-')}", annotation=found.type
        )
        for settings in classes
        for found in fields(settings)
        if (option := found.metadata.get("option")) and (own or Trait.OWN not in option.traits)
    }


def checks_of(options: Mapping[str, Option]) -> dict[str, Check[Any]]:
    return {key: option.kind.check for key, option in options.items()}


def columns_by_key(settings: Any) -> dict[str, tuple[str, ...]]:
    """The columns that each of its options names."""
    return {
        found.name: () if value is None else tuple(option.kind.columns(value))
        for found in fields(settings)
        if (option := found.metadata.get("option")) and option.kind.columns
        for value in [getattr(settings, found.name)]
    }


def text(metavar: str, check: Check[Any] = values.text, typed: str = "str") -> Kind:
    return Kind(check, typed, metavar)


def path(metavar: str) -> Kind:
    return Kind(values.path, "PathName", metavar, is_path=True)


def number(metavar: str, check: Check[float], read: Callable[[str], float] = float) -> Kind:
    return Kind(check, "float", metavar, read=read)


def whole(low: int, high: int) -> Kind:
    return Kind(values.whole(low, high), "int", "N", read=int)


def choice(*choices: str) -> Kind:
    typed = f"Literal{list(choices)}".replace("'", '"')
    return Kind(values.choice(*choices), typed, "|".join(choices), choices=choices)


def repeated(item: Kind, **limits: Any) -> Kind:
    """A list, whose flag is given once for each item."""
    return item._replace(
        check=values.several(item.check, **limits),
        typed=f"Several[{item.typed}]",
        form="repeated",
        columns=item.columns and iter,
    )


def commas(item: Kind, **limits: Any) -> Kind:
    """A list, whose flag takes several items at once."""
    return repeated(item, **limits)._replace(
        metavar=f"{item.metavar},...",
        form="commas",
        read=lambda word: [item.read(part.strip()) for part in word.split(",") if part.strip()],
    )


def by_name(item: Kind, name: str = "COL") -> Kind:
    """A table, by column unless it has another `name`. Its flag is given once for each entry."""
    # The equals sign may stand again in whichever side is free text.
    split = str.partition if item.metavar.startswith("VALUE") else str.rpartition

    def read(word: str) -> tuple[str, Any]:
        key, equals, value = split(word, "=")
        if not (key and equals):
            raise ValueError
        return key, item.read(value.strip() if item.choices else value)

    typed, metavar = f"Mapping[str, {item.typed}]", f"{name}={item.metavar}"
    columns = iter if name == "COL" else None
    return Kind(values.by_name(item.check), typed, metavar, "pairs", read, columns=columns)


def without_flag(check: Check[Any], typed: str) -> Kind:
    return Kind(check, typed, form=None)


SWITCH = Kind(values.switch, "bool", form="switch")
VALUE = Kind(values.scalar, "Scalar", "VALUE")
COLUMN = Kind(values.text, "str", "COL", columns=lambda name: [name])
COLUMNS = commas(COLUMN)
