"""A similarity fitted to a population, which encodes any rows for the search."""
