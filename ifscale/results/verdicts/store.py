"""verdicts.parquet, which only grows. No audit lists it among its files, so it outlives each."""

import datetime as dt
import io
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
from ifscale.phrases import counted, in_words
from ifscale.results.access import Access
from ifscale.results.prefix import Prefix
from ifscale.results.verdicts.filled import Entry
from ifscale.results.verdicts.keys import Case, Keys, stamp
from ifscale.summary.file import SUMMARY
from ifscale.summary.review import FILLED_IN, KEY, REVIEWED_ROLES, VERDICTS
from ifscale.summary.types import Summary
from ifscale.table.literals import as_text

FILE, FORMAT = "verdicts.parquet", 1
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(["decision_column", "id", "finding", *FILLED_IN], pl.String()),
        "recorded": pl.Datetime("us", "UTC"),
        "ids_of": pl.String(),  # what the id is a value of, or the input that it is a place in
        "audit": pl.String(),
        "format": pl.Int32(),
    }
)
_WAIT_SECONDS, _TRIES = 60, 20

Addition = Callable[[pl.DataFrame], pl.DataFrame]  # from all records so far, the new ones


class Store:
    """That of a result folder, here or on an object store. Without a place, it has nothing."""

    def __init__(self, location: str | None) -> None:
        self._location = location and location.removesuffix(f"/{SUMMARY}")
        if self._location and not is_store_uri(self._location):
            path = Path(self._location)
            self._location = str(path.parent if path.name == SUMMARY and path.is_file() else path)

    def read(self) -> pl.DataFrame:
        """Oldest first."""
        if self._location is None:
            return self._parsed(None)
        if is_store_uri(self._location):
            return self._parsed(Prefix(self._location).versioned(FILE)[0])
        try:
            return self._parsed(Path(self._location, FILE).read_bytes())
        except FileNotFoundError:
            return self._parsed(None)
        except OSError as error:
            raise OutputError(f"Cannot read {self._location}/{FILE}: {error.strerror}.") from error

    def add(self, addition: Addition, access: Access) -> pl.DataFrame:
        """All or none of the new records, whoever else writes meanwhile. Gives them."""
        if self._location is None:
            raise OutputError("Verdicts are kept in a result's folder. Save the result first.")
        if is_store_uri(self._location):
            return self._add_on_store(Prefix(self._location), addition)
        folder = Path(self._location)
        try:
            with FileLock(folder / f".{FILE}.lock", timeout=_WAIT_SECONDS):
                if len(new := addition(earlier := self.read())):
                    _replace(folder / FILE, _joined(earlier, new), access)
        except Timeout as error:
            raise OutputError(f"Another run is recording verdicts in {folder}.") from error
        except OSError as error:
            raise OutputError(
                f"Cannot write to {folder}: {error.strerror or error}. Nothing was recorded."
            ) from error
        return new

    def _add_on_store(self, prefix: Prefix, addition: Addition) -> pl.DataFrame:
        for _ in range(_TRIES):
            content, version = prefix.versioned(FILE)
            new = addition(earlier := self._parsed(content))
            if not len(new) or prefix.replace(FILE, _joined(earlier, new), version):
                return new
        raise OutputError(f"Other runs keep recording verdicts in {prefix.shown}. Try again.")

    def copy_to(self, other: "Store", access: Access) -> None:
        if len(ours := self.read()):
            keys = list(_SCHEMA)
            other.add(lambda theirs: ours.join(theirs, keys, "anti", nulls_equal=True), access)

    def _parsed(self, content: bytes | None) -> pl.DataFrame:
        if content is None:
            return pl.DataFrame(schema=_SCHEMA)
        try:
            records = pl.read_parquet(content)
            if (records["format"] > FORMAT).any():
                raise OutputError(f"A later ifscale wrote {self._location}/{FILE}. Upgrade.")
            return records.cast(_SCHEMA)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise OutputError(
                f"{self._location}/{FILE} is damaged ({cause}). Restore it, or move it away and "
                "read the lists again."
            ) from error


def _joined(earlier: pl.DataFrame, new: pl.DataFrame) -> bytes:
    content, records = io.BytesIO(), pl.concat([earlier, new], how="diagonal")
    records.write_parquet(content)
    return content.getvalue()


def _replace(file: Path, content: bytes, access: Access) -> None:
    draft = file.with_name(f".{file.name}.new")
    draft.unlink(missing_ok=True)  # left by a kill
    with draft.open("xb") as opened:
        if file.exists():
            draft.chmod(file.stat().st_mode)
        access.restrict(draft)
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())
    draft.replace(file)


class Verdicts:
    """Those that hold for the people of one audit."""

    def __init__(self, summary: Summary, records: pl.DataFrame) -> None:
        self._summary, self.keys = summary, Keys(summary)
        own = records.filter(
            pl.col("decision_column").is_in(summary["spec"]["decision"]), ids_of=self.keys.ids_of
        )
        self._all = own
        self.latest = own.unique(Case._fields, keep="last", maintain_order=True)

    def new_records(self, entries: Sequence[Entry]) -> pl.DataFrame:
        """Of the entries that change something. A note alone keeps the verdict that there is."""
        now, records, known = dt.datetime.now(dt.UTC), [], self._known
        people = {(case.decision_column, case.id) for case in known}
        for entry in entries:
            case, earlier = entry.case, known.get(entry.case, [(None, None)])[-1]
            is_shown = entry.is_untouched and (case.decision_column, case.id) in people
            filled = entry.verdict or earlier[0], entry.note
            if filled != earlier and not is_shown and not self._is_stale(entry):
                own = case.decision_column, case.id, case.finding, *filled, now
                records.append((*own, self.keys.ids_of, self.keys.audit, FORMAT))
        return pl.DataFrame(records, _SCHEMA, orient="row")

    def overruled(self, entries: Sequence[Entry]) -> list[str]:
        """The ids of the entries whose verdict is not the one that stands."""
        return [
            case.id
            for case, verdict, *_ in entries
            if verdict and case in self._known and verdict != self._known[case][-1][0]
        ]

    @cached_property
    def _known(self) -> dict[Case, list[tuple[str | None, str | None]]]:
        """Each case's verdicts and notes, oldest first."""
        known: dict[Case, list[tuple[str | None, str | None]]] = {}
        for *case, verdict, note in self._all.select(*Case._fields, *FILLED_IN).rows():
            known.setdefault(Case(*case), []).append((verdict, note))
        return known

    def _is_stale(self, entry: Entry) -> bool:
        """It was recorded and then changed, and its list does not know of the change."""
        given = self._known.get(entry.case, [])
        return (entry.verdict, entry.note) in given[:-1] and entry.shown != stamp(*given[-1])

    def shown(self, decision: str, finding: str | None) -> pl.DataFrame:
        """Each person's `id`, verdict and note: those given on this list, or else the last."""
        own = self.latest.filter(decision_column=decision)
        own = own.sort(pl.col("finding").eq_missing(pl.lit(finding)), maintain_order=True)
        return own.unique("id", keep="last").select("id", *FILLED_IN)

    def marked(self, records: pl.DataFrame, decision: str, finding: str | None) -> pl.DataFrame:
        """A list with what has been decided, and the key of each case."""
        ids = as_text(records["id"]).set(~records["role"].is_in(REVIEWED_ROLES), None)
        shown = self.shown(decision, finding)
        shown = ids.to_frame().join(shown, "id", "left", maintain_order="left")
        keys = [
            None if own is None else self.keys.write(Case(decision, finding, own), stamp(*filled))
            for own, *filled in shown.iter_rows()
        ]
        kept = (own for own in records if own.name not in FILLED_IN)
        return pl.DataFrame([*kept, *shown.drop("id"), pl.Series(KEY, keys, pl.String)])

    def tallies(self) -> dict[int, str]:
        """A sentence for each finding that has verdicts, by its number. The leads' is at 0."""
        ids = [None, *(own["id"] for own in self._summary.get("findings", []))]
        judged = self.latest.drop_nulls("verdict").partition_by("finding", as_dict=True)
        return {
            number: self._tally(judged[own,]) for number, own in enumerate(ids) if (own,) in judged
        }

    def _tally(self, records: pl.DataFrame) -> str:
        counts = Counter(records["verdict"])
        parts = [f"{counts[own]:,} {own.lower()}" for own in VERDICTS if counts[own]]
        earlier = (records["audit"] != self.keys.audit).sum()
        when = f" Of these, {earlier:,} came from an earlier audit's list." if earlier else ""
        return f"Reviewers have judged {counted(len(records), 'case')}: {in_words(parts)}.{when}"
