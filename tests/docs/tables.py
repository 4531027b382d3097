"""The manual's tables of fields, from the summary's types, the catalogue and the sink's tables."""

import msgspec

from ifscale.catalogue import Use, names_for
from ifscale.results.sinks import tables as sink
from ifscale.summary.types import Figures

_SINK_TYPES = {
    "text": sink.TEXT,
    "integer": sink.INTEGER,
    "float": sink.FLOAT,
    "boolean": sink.BOOLEAN,
    "time": sink.TIME,
}


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    return line(headings) + "|---" * len(headings) + "|\n" + "".join(map(line, rows))


def names(keys):
    return ", ".join(f"`{key}`" for key in keys)


def _description(schema):
    parts = [schema.get("description"), *map(_description, schema.get("anyOf", ()))]
    return " ".join(" ".join(filter(None, parts)).split())


def _kind(schema, mentioned):
    """Adds the records that it links to `mentioned`."""
    if "anyOf" in schema:
        parts = (part for part in schema["anyOf"] if part.get("type") != "null")
        return " or ".join(_kind(part, mentioned) for part in parts)
    if "enum" in schema:
        return names(schema["enum"])
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name == "SpecKeys":
            return "[settings](settings.md)"
        if name not in mentioned:
            mentioned.append(name)
        return f"[{name}](#{name.lower()})"
    if item := schema.get("items"):
        return f"list of {_kind(item, mentioned)}"
    if item := schema.get("additionalProperties"):
        return f"map of {_kind(item, mentioned)}"
    kind = schema.get("type", "any")
    return kind if isinstance(kind, str) else kind[0]


def records(root):
    """A table for the root type, and for each type of record within it."""
    _, schemas = msgspec.json.schema_components([root])
    mentioned, parts = [root.__name__], []
    for name in mentioned:  # it grows as fields are read
        fields, notes = schemas[name]["properties"], [_description(schemas[name])]
        if name != "Metrics" and fields.keys() >= Figures.__annotations__.keys():
            fields = {key: fields[key] for key in fields if key not in Figures.__annotations__}
            notes.append("It has the figures of [Metrics](#metrics), and these.")
        alike = {}  # fields of one type and meaning share a row
        for key, field in fields.items():
            alike.setdefault((_kind(field, mentioned), _description(field)), []).append(key)
        rows = [(names(keys), *cells) for cells, keys in alike.items()]
        if name != root.__name__:
            parts += [f"### {name}\n", " ".join(notes).strip() + "\n"]
        parts.append(table(["Field", "Type", "Meaning"], rows))
    return "\n".join(part for part in parts if part.strip())


def gated_metrics():
    uses = {"A value, or its change": Use.GATE, "`ratio` and `difference`": Use.DISPARITY}
    return table(["Gate on", "Metrics"], [(k, names(names_for(use))) for k, use in uses.items()])


def sink_tables():
    def columns(stored):
        for kind, dtype in _SINK_TYPES.items():
            if found := [
                f"*`{name}`*" if name in stored.later else f"`{name}`"
                for name, own in stored.columns.items()
                if own == dtype
            ]:
                yield f"{kind}: {', '.join(found)}"

    rows = [(f"`{stored.name}`", "<br>".join(columns(stored))) for stored in sink.TABLES]
    return table(["Table", "Columns"], rows)
