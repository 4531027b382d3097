"""Shows a result: sections make blocks, and renderers turn blocks into text, HTML or a sheet."""
