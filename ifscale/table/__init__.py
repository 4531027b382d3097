"""The input as compact columns, and who its rows are: ids, decisions and groups."""
