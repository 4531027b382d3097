"""Gives the verdicts of gates as JUnit XML, which CI systems display."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ifscale.escaping import inert
from ifscale.summary.types import Summary
from ifscale.summary.verdicts import scope, tripped


def junit_document(summary: Summary) -> bytes:
    verdicts = summary["gates"]
    totals = {
        "name": "ifscale",
        "tests": str(len(verdicts)),
        "failures": str(len(tripped(verdicts, "fail"))),
        "errors": "0",
        "time": str(summary["timings"]["total"]),
    }
    root = Element("testsuites", totals)
    skipped = str(sum(verdict["verdict"] == "skipped" for verdict in verdicts))
    suite = SubElement(root, "testsuite", totals, skipped=skipped, timestamp=summary["created"])
    for verdict in verdicts:
        name, reason = inert(f"{verdict['when']} ({scope(verdict)})"), inert(verdict["reason"])
        case = SubElement(suite, "testcase", classname=f"{verdict['severity']}_if", name=name)
        if tripped([verdict], "fail"):
            SubElement(case, "failure", type=verdict["verdict"], message=reason).text = reason
        elif verdict["verdict"] == "skipped":
            SubElement(case, "skipped", message=reason)
        else:
            prefix = "Warning: " if tripped([verdict], "warn") else ""
            SubElement(case, "system-out").text = prefix + reason
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
