"""Databases and object stores, for sources and sinks alike."""
