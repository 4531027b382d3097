"""What was audited and how, in enough detail to run it again."""

import re
from collections.abc import Mapping
from typing import Any

from ifscale.phrases import counted, joined, listed, value_text
from ifscale.render.blocks import Blocks, Bullets, Cell, Column, Definitions, Heading, Table, Text
from ifscale.render.formats import words
from ifscale.render.sentences import has_leads, of_each_type
from ifscale.spec.model import keys_with
from ifscale.spec.options import Trait
from ifscale.summary.types import Input, SimilarityKeys, Summary

_LISTED_ELSEWHERE = {"format", "input", "against", "as_of", "similarity", "decision", "decisions"}


def definitions(summary: Summary) -> Blocks:
    spec, undecided = summary["spec"], summary["dropped_undecided"]
    yield Text(
        joined(
            "Each person is compared with the k other people nearest to them in the features "
            "below: their neighbours. A person is flagged when their consistency is below the "
            f"threshold δ = {spec['delta']}.",
            "When people tie for the last places, the earliest rows take them."
            if spec["ties"] == "first"
            else "People who tie for the last places share them equally, so the order of the rows "
            "does not matter.",
            summary["mode"] == "exact" and "Every person was scored, with an exact search.",
            undecided and f"Left out for having no decision: {counted(undecided, 'row')}.",
        )
    )
    terms = {
        "Consistency": "The mean over everyone who has a neighbour.",
        "By chance": f"The consistency expected {by_chance(summary)}.",
        "LICC": "The number of people flagged.",
        "PCS": "The share of people not flagged.",
        "BCC": "Mean consistency when each flagged person counts as 0, or with the penalty as "
        f"{spec['penalty']}.",
        "SRIC": "The share of people flagged under just one of two similarities.",
        "Distance": "A sum over the features, times any weights. Gower adds the difference of two "
        "numbers as a share of their range, and 1 for unlike categories. Hamming adds 1 for any "
        "difference. Euclidean adds the squares of Gower's terms, and takes the root.",
    }
    if has_leads(summary):
        terms["Lead"] = joined(
            of_each_type(summary, lambda kind: kind.lead_meaning()),
            "The model sees the features and any matched columns, but no group or carried column.",
        )
        terms["Explained flag"] = (
            "A flagged person whose decision that model finds at least as probable as the other "
            "one. Such people mostly lie near the rule's boundary, with neighbours on its other "
            "side."
        )
    yield Definitions(terms)
    yield Text(
        "LICC, PCS, BCC and SRIC follow Waller, Rodrigues and Cocarascu, “Beyond Consistency: "
        "Nuanced Metrics for Individual Fairness”.",
        "note",
    )


def by_chance(summary: Summary) -> str:
    whose = "the population's" if summary.get("against") else "the same"
    blocks = summary["spec"]["match"] and "within each matched block"
    return joined(f"if {whose} decisions were dealt at random", blocks)


def settings(summary: Summary, most: int) -> Blocks:
    """`most` limits each list of names."""
    spec, similarities = summary["spec"], summary["spec"]["similarity"]
    columns = [
        Column("Similarity", lambda key: Cell(key, similarities[key]["distance"]), numeric=False),
        words("Features", lambda key: _text(similarities[key]["features"], most)),
        words("Options", lambda key: _text(_options(similarities[key]), most)),
    ]
    yield Heading("Similarities")
    yield Table(list(similarities), columns, "similarity")

    hidden = _LISTED_ELSEWHERE | keys_with(Trait.OUTPUT)
    if summary["mode"] == "exact":
        hidden |= keys_with(Trait.ESTIMATE)
    if not spec.get("leads"):
        hidden |= {"lead_below"}
    missing = summary.get("missing_values", {})
    values = {
        "decisions": {
            own["decision_column"]: _without(own, "decision_column") for own in summary["decisions"]
        },
        **_without(spec, *hidden),
        "missing values": {key: f"in {counted(n, 'row')}" for key, n in missing.items() if n},
        "mode": summary["mode"],
        "run": summary["run_id"],
        "versions": [f"{package} {version}" for package, version in summary["versions"].items()],
    }
    yield Heading("Settings")
    yield Definitions({key: _text(value, most) for key, value in values.items()})
    if summary["guesses"]:
        yield Heading("What was inferred from the data")
        yield Bullets(summary["guesses"], "inference")

    theirs = (summary.get("against") or {"inputs": []})["inputs"]
    inputs = [
        *summary["inputs"],
        *({**own, "kind": f"population, {own['kind']}"} for own in theirs),
    ]
    columns = [
        words("Input", input_name),
        words("Kind", "kind"),
        words("Fingerprint", lambda own: _text(_without(own, "kind", "path"), 8)),
    ]
    if inputs:
        yield Heading("Input")
        yield Table(inputs, columns, "input", most // 3 + 1)


def input_name(record: Input) -> str:
    """Without its folder, since a report is made to be passed on."""
    return re.split(r"[/\\]", str(record.get("path") or "a table").rstrip("/"))[-1]


def _options(similarity: SimilarityKeys) -> dict[str, object]:
    drawn: dict[type, str] = {list: "by curve", dict: "by table"}
    scales = {key: drawn.get(type(own), own) for key, own in similarity.get("scale", {}).items()}
    return _without(similarity, "distance", "features") | {"scale": scales}


def _without(record: Mapping[str, object], *keys: str) -> dict[str, object]:
    return {key: value for key, value in record.items() if key not in keys}


def _text(value: Any, most: int) -> str:
    """Empty for a setting that is not in use."""
    if isinstance(value, Mapping):
        texts = ((key, own, _text(own, most)) for key, own in value.items())
        entries = [
            f"{key} ({text})" if isinstance(own, Mapping | list) else f"{key} {text}"
            for key, own, text in texts
            if text
        ]
        return listed(entries, most)
    if isinstance(value, list):
        parts = (own if isinstance(own, list) else [own] for own in value)
        return listed(["+".join(map(value_text, part)) for part in parts], most)
    if value is None or value is False:
        return ""
    return "yes" if value is True else str(value)
