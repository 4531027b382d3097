"""Runs an audit: opens its inputs, lists its stages once, and hands them to an executor."""
