"""The HTML report, from a saved result alone."""
