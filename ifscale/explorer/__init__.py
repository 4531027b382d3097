"""Serves a result to a browser. Its pages are blocks, and its figures come from `api`."""
