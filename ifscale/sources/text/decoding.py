"""A text file, perhaps gzipped and in any encoding, as blocks of whole lines in UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from ifscale.errors import DataError
from ifscale.runtime.encodings import encoding_of
from ifscale.sources.files.formats import refuse_compressed_content

BLOCK_BYTES = 1 << 23
_HEAD_BYTES = 1 << 16

_BARE_RETURN = re.compile(rb"\r(?!\n)")


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self._given = encoding
        self._encoding = encoding  # None for as long as only ASCII has been seen

    @property
    def guesses(self) -> list[str]:
        if self._given or self._encoding in (None, "utf-8", "utf-8-sig"):
            return []
        name = "Windows-1252" if self._encoding == "cp1252" else str(self._encoding).upper()
        return [f"Read the text as {name} (--encoding)."]

    def blocks(self, size: int | None = None) -> Generator[bytes, None, None]:
        """Each block ends with a line feed."""
        try:
            with io.BufferedReader(io.FileIO(self.path), _HEAD_BYTES) as raw:
                stream: io.BufferedReader[Any] = raw
                if raw.peek(2).startswith(b"\x1f\x8b"):
                    stream = io.BufferedReader(gzip.GzipFile(fileobj=raw), _HEAD_BYTES)
                yield from self._checked(stream, size or BLOCK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(
                f"{self.path} is a truncated or damaged gzip file ({error}). Copy it again."
            ) from error
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror or error}.") from error
        except UnicodeError as error:
            raise self._undecodable(error) from error

    def _checked(self, stream: "io.BufferedReader[Any]", size: int) -> Iterator[bytes]:
        for number, block in enumerate(self._utf8_blocks(stream, size)):
            if b"\0" in block:
                raise DataError(
                    f"{self.path} holds zero bytes, so it is damaged or is not text. "
                    "Check --input-format and --encoding."
                )
            if number == 0:
                block = block.removeprefix(codecs.BOM_UTF8)
            yield block if block.endswith(b"\n") else block + b"\n"

    def _utf8_blocks(self, stream: "io.BufferedReader[Any]", size: int) -> Iterator[bytes]:
        head = stream.peek(_HEAD_BYTES)
        refuse_compressed_content(self.path, head)
        if b"\0" in head:  # as in UTF-16 and UTF-32, whose lines cannot be split as bytes
            self._encoding = self._encoding or encoding_of(head)
        plain = self._encoding in (None, "utf-8", "utf-8-sig", "cp1252")
        if plain and not _BARE_RETURN.search(head):
            while block := stream.read(size):
                yield self._to_utf8(block + stream.readline())
            return
        # This also turns the line ends of old Macs into line feeds. Latin-1 keeps every byte.
        with io.TextIOWrapper(stream, "latin-1" if plain else self._encoding) as lines:
            while text := lines.read(size):
                text += lines.readline()
                yield self._to_utf8(text.encode("latin-1")) if plain else text.encode()

    def _to_utf8(self, block: bytes) -> bytes:
        if block.isascii():
            return block
        encoding = self._encoding = self._encoding or encoding_of(block)
        text = block.decode(encoding)
        if encoding != "cp1252":
            return block
        # Any bytes pass for Windows-1252, so a name in both encodings would become two.
        if not self._given and not block.decode(errors="ignore").isascii():
            raise DataError(
                f"{self.path} mixes Windows-1252 and UTF-8. "
                "Save it in one encoding, or name one with --encoding."
            )
        return text.encode()

    def _undecodable(self, error: UnicodeError) -> DataError:
        where = ""
        if isinstance(error, UnicodeDecodeError):
            where = f" near {error.object[max(0, error.start - 15) : error.end + 15]!r}"
        return DataError(
            f"{self.path} is not valid {self._encoding}{where}. "
            "Save it in one encoding, or name the right one with --encoding."
        )
