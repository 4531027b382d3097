"""Learns a similarity from a table, and writes it as a spec."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

from ifscale.api.arguments import split_input
from ifscale.errors import SpecError
from ifscale.insights.learning import TOKEN_WEIGHT, Learned, learn_similarity
from ifscale.phrases import suggestion
from ifscale.pipeline.facilities import running
from ifscale.pipeline.prepare import WholeReader, prepare
from ifscale.runtime.progress import Progress
from ifscale.sources.dispatch import open_source
from ifscale.spec import values
from ifscale.spec.keys import AuditSettings
from ifscale.spec.load import (
    SIMILARITY_KEYS,
    SpecSource,
    load_settings,
    without_population,
    written_keys,
)
from ifscale.spec.model import FORMAT, Resources, Spec
from ifscale.spec.naming import in_keywords
from ifscale.spec.resolve import redacted
from ifscale.spec.writing import SECRET_NOTE, WIDTH, comment, setting, toml_key

_RELEARNED = {*SIMILARITY_KEYS, "similarity", "exclude", "format"}


@in_keywords
def learn(
    data: object = None,
    *,
    spec: SpecSource | None = None,
    target: str | None = None,
    **settings: Unpack[AuditSettings],
) -> str:
    """The text of a spec, under whose similarity a feature counts as much as it moves the decision.

    The arguments are those of `audit`. `target` names a true outcome to learn from instead.
    Any warnings stand in the text, as comments.

        Path("learned.toml").write_text(ifscale.learn("loans.parquet", decision="approved"))
    """
    frame, overrides = split_input(data, settings)
    return run_learning(frame, written_keys(spec, overrides), target, Progress())


def run_learning(
    frame: object, keys: Mapping[str, Any], target: str | None, progress: Progress
) -> str:
    spec, resources = load_settings(without_population(keys), {})
    if len(spec.similarities) > 1:
        raise SpecError("learn starts from one similarity. Choose it with --similarity gower.")
    if target is None and len(spec.decisions) > 1:
        raise SpecError("A similarity is learned from one decision. Choose it with --decision.")
    used = Resources(threads=resources.threads, memory_limit=resources.memory_limit)
    with closing(open_source(frame, spec)) as source, running(used, progress) as facilities:
        if target is not None:
            spec = _reading_too(spec, values.text("target", target), source.columns)
        (start,) = spec.similarities
        blind = {name: 0.0 for name in start.features if name in spec.group_columns}
        start = replace(start, weights={**start.weights, **blind})
        # As for drivers, there must be room for a model.
        modelling = replace(spec, similarities=(start,), drivers=True)
        session = prepare(WholeReader(source, facilities.workers, progress), modelling)
        if not set(session.spec.modelled) & set(session.spec.features):
            raise SpecError("learn needs a feature that is not a group. Name one with --features.")
        learned = learn_similarity(session, target, facilities.workers, progress)
    if spec.similarities[0].max_distance is not None:
        progress.caution("max_distance was left out, since the learned distance has another unit.")
    return "\n".join(_lines(learned, session.spec, keys, progress.cautions)) + "\n"


def _reading_too(spec: Spec, target: str, columns: Sequence[str]) -> Spec:
    if target not in columns:
        hint = suggestion(target, columns, "The columns are")
        raise SpecError(f"target names {target!r}, which is not a column. {hint}")
    if target in (*spec.features, *spec.limiting):
        raise SpecError(f"The target {target!r} cannot also say who is similar. Keep one role.")
    is_read = target in spec.columns
    return spec if is_read else replace(spec, carry=(*spec.carry, target))


def _paragraph(text: str) -> Iterator[str]:
    return map(comment, textwrap.wrap(text, WIDTH - 2, break_long_words=False))


def _lines(
    learned: Learned, spec: Spec, keys: Mapping[str, Any], warnings: Sequence[str]
) -> Iterator[str]:
    yield from _paragraph(
        f"A similarity learned from {learned.source!r} in {learned.rows:,} rows (AUC "
        f"{learned.auc:.2f} on rows held out). It accepts whatever {learned.source!r} leans on, so "
        "check that each feature below may count. Then run: ifscale audit --spec THIS_FILE"
    )
    yield "# Paths are relative to this file.\n#\n# Features by influence:"
    for feature in learned.features:
        yield comment(f"  {feature.share:6.1%}  {feature.name}")
    for warning in warnings:
        yield "#"
        yield from _paragraph(f"Warning: {warning}")
    yield f"\nformat = {FORMAT}"
    kept = {
        key: value for key, value in keys.items() if key not in _RELEARNED and value is not None
    }
    if "gate" in kept:  # there is one similarity now
        gates = values.several(lambda _, value: value, repeats=True)("gate", kept["gate"])
        kept["gate"] = [{k: v for k, v in gate.items() if k != "similarity"} for gate in gates]
    if not spec.input:
        yield '# input = "PATH"'
        kept.pop("input", None)
    if (shown := redacted(kept)) != kept:
        yield SECRET_NOTE
    for key, value in sorted(shown.items(), key=lambda pair: pair[0] != "input"):
        yield from setting(key, value)
    start = spec.similarities[0]
    yield from setting("features", start.features)
    # These keys need an order, which a scale would replace.
    stepped = {
        name: order
        for name, order in start.ordered.items()
        if name in (*start.tolerance, *spec.better)
    }
    codes = [name for name in start.features if name in spec.categorical]
    for key, shared in {
        "categorical": codes,
        "ordered": stepped,
        "vectors": start.vectors,
        "tolerance": start.tolerance,
    }.items():
        yield from setting(key, shared) if shared else ()
    yield "\n[similarity.learned]"
    yield 'distance = "gower"'
    yield from _paragraph(
        "A scale has [value, position] points, or a position for each category. A step in position "
        "follows the step in the decision, up or down, and a weight is the whole way."
    )
    for feature in (feature for feature in learned.features if feature.weight > TOKEN_WEIGHT):
        yield ""
        yield from setting(f"weights.{toml_key(feature.name)}", feature.weight)
        if feature.scale is not None and feature.name not in stepped:
            yield from setting(f"scale.{toml_key(feature.name)}", feature.scale)
    if idle := [feature for feature in learned.features if feature.weight <= TOKEN_WEIGHT]:
        yield "\n# No clear influence. A weight of 0 would hide a feature from leads too."
        yield from (f"weights.{toml_key(feature.name)} = {feature.weight}" for feature in idle)
    yield "\n# A similarity can be chosen to flatter. To audit under the plain one too, and see how"
    yield "# many flags depend on the choice (SRIC), remove the # from the next line."
    yield "# [similarity.plain]"
