"""Writes the verdicts of gates as JUnit XML, which CI systems display."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ifscale.errors import OutputError, SpecError
from ifscale.results.summary import Summary
from ifscale.results.verdicts import scope, tripped

# XML 1.0 cannot hold these, even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def check_junit_path(location: str, out: str | None) -> None:
    if "://" in location:
        raise SpecError("junit must be a local file, not a URI.")
    file = Path(location).resolve()
    if out is not None and file.is_relative_to(Path(out).resolve()) and file.suffix != ".xml":
        raise SpecError(
            f"The JUnit file {location} is inside --out, where it could replace part of the "
            "result. End its name with .xml."
        )
    if file.is_dir() or (file.is_file() and not _is_xml_or_empty(file)):
        raise OutputError(f"{location} exists and is not an XML file. Give --junit another name.")
    nearest = next(place for place in [file, *file.parents] if place.exists())
    if not os.access(nearest, os.W_OK) or not (nearest == file or nearest.is_dir()):
        raise OutputError(
            f"Cannot write {location}: {nearest} does not allow it. Give --junit another place."
        )


def _is_xml_or_empty(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(1) in (b"<", b"")


def write_junit(summary: Summary, location: str) -> None:
    file = Path(location)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_document(summary))
    except OSError as error:
        raise OutputError(
            f"Cannot write {location}: {error.strerror}. The other outputs were written."
        ) from error


def _document(summary: Summary) -> bytes:
    verdicts = summary["gates"]
    totals = {
        "name": "ifscale",
        "tests": str(len(verdicts)),
        "failures": str(len(tripped(verdicts, "fail"))),
        "errors": "0",
        "time": str(summary["timings"]["total"]),
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped="0", timestamp=summary["created"])
    for verdict in verdicts:
        name, reason = _legal(f"{verdict['when']} ({scope(verdict)})"), _legal(verdict["reason"])
        case = SubElement(suite, "testcase", classname=f"{verdict['severity']}_if", name=name)
        if tripped([verdict], "fail"):
            SubElement(case, "failure", type=verdict["verdict"], message=reason).text = reason
        else:
            prefix = "Warning: " if tripped([verdict], "warn") else ""
            SubElement(case, "system-out").text = prefix + reason
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _legal(text: str) -> str:
    return _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)
