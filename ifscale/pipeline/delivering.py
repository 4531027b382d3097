"""Sends a result to where the user asked for it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from ifscale.results.cases import CASES
from ifscale.results.destinations import Destination, open_destination
from ifscale.results.rows import Content
from ifscale.results.summary import Summary
from ifscale.spec.model import Resources, Spec


@dataclass
class Delivery:
    spec: Spec
    destination: Destination | None
    in_memory: bool

    @property
    def keeps_files(self) -> bool:
        return self.in_memory or self.destination is not None

    @property
    def keeps_rows(self) -> bool:
        return self.keeps_files and self.spec.rows != "none"

    def keep(self, name: str, content: Content) -> Content:
        """Take one file of the result, from any thread."""
        if self.destination is None:
            return content
        place = self.destination.add(name, content)
        return content if name == CASES else place  # the report needs them before the commit

    def finish(self, summary: Summary, files: dict[str, Content]) -> None:
        if self.destination:
            self.destination.commit(summary)


@contextmanager
def delivery(
    spec: Spec, resources: Resources, inputs: Iterable[Path], *, in_memory: bool
) -> Iterator[Delivery]:
    """Claim the outputs before any work is done, so that a bad one costs no time."""
    with open_destination(resources.out, inputs) if resources.out else nullcontext() as destination:
        yield Delivery(spec, destination, in_memory)
