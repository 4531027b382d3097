"""The summary of an audit: its types, its file, and what it says in words."""
