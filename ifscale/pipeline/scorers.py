"""Scorers that version 0.1.0 pickled name this module."""

from ifscale.api.scorer import Scorer

__all__ = ["Scorer"]
