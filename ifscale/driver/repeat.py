"""What an audit takes from the result that it repeats, and what it records for a later repeat."""

from dataclasses import replace

from ifscale.gates.baseline import Baseline
from ifscale.results import upgrade
from ifscale.spec.load import load_settings
from ifscale.spec.model import Spec
from ifscale.spec.resolve import as_keys
from ifscale.spec.stored import Earlier, as_given
from ifscale.summary import repeats
from ifscale.summary.file import check_format, read_summary
from ifscale.summary.types import Summary

_MOST_DIFFERENCES = 10


class Repetition:
    def __init__(self, earlier: Earlier, *, has_baseline: bool) -> None:
        """Reads the summary at once, since this run may replace it."""
        self._earlier, self._folder = earlier, str(earlier.file.parent)
        self._then = then = check_format(read_summary(earlier.file), self._folder)
        was_lent = then["baseline"] or ("repeat" in then and then["repeat"]["lent"])
        # What a baseline lent is in the result itself, so the baseline need not be there still.
        lends = was_lent and then["rows"] and not has_baseline
        self.lender = Baseline(self._folder, None, then) if lends else None

    def adapted(self, spec: Spec) -> Spec:
        is_named = "features" in self._earlier.replaced
        return replace(
            spec, doubts_features=upgrade.names_all_features(self._then) and not is_named
        )

    def compare(self, summary: Summary, spec: Spec) -> None:
        then, given = self._then, load_settings(self._earlier.keys, {}, {})[0]
        settings = repeats.changed_settings(as_keys(spec), as_keys(given))
        figures = list(repeats.changed_figures(summary, then))
        summary["repeat"] = {
            "location": self._folder,
            "created": then["created"],
            "version": then["versions"]["ifscale"],
            "lent": self.lender is not None,
            "same_input": repeats.same_input(summary, then),
            "same_settings": not settings,
            "same_figures": not figures,
            "changed_settings": settings,
            "changed_figures": len(figures),
            "differences": figures[:_MOST_DIFFERENCES],
        }


def record_settings(summary: Summary, spec: Spec, repetition: Repetition | None) -> None:
    """`spec` is as it was given. The one in use would pass every default off as a choice."""
    if not spec.doubts_features:  # or else nobody knows which were given
        summary["spec_as_given"] = as_given(as_keys(spec), summary["spec"])
    if repetition:
        repetition.compare(summary, spec)
