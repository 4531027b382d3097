"""Writes results to SQL tables, and reads their history back."""
