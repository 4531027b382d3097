"""The encoding of a user's text file."""

# Allowed every code page, chardet takes short Western text for Baltic or Cyrillic.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


def encoding_of(data: bytes) -> str:
    """The name of a codec. For what is not text it is UTF-8, whose error says where."""
    import chardet  # takes a tenth of a second

    found = chardet.detect(
        data, include_encodings=_ENCODINGS, max_bytes=len(data) or 1, compat_names=False
    )
    return found["encoding"] or "utf-8"
