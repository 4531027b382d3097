"""Prints the result of an audit for a person to read."""

from ifscale.cli.terminal import show_result as show_findings

__all__ = ["show_findings"]
