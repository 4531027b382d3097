"""Sizes of the pieces that work is cut into. None of them changes an exact result."""

# Rows read, encoded, scored and written at a time.
CHUNK_ROWS = 1 << 18
# And no more values than this.
CHUNK_VALUES = 1 << 22
# Nor more bytes of text.
CHUNK_TEXT = 1 << 25

# A Parquet file with more values than this is read page by page.
LARGE_FILE_VALUES = 1 << 25
# So are columns with more bytes of text.
LARGE_FILE_TEXT = 1 << 26

# Rows of a sharded input that one task reads.
PIECE_ROWS = 1 << 20

# Rows in a subtree: few enough that collapsing and splitting them stays in the CPU's cache.
SUBTREE_ROWS = 1 << 15

# Distinct rows in one search task.
SEARCH_POINTS = 1 << 13

# Queries and points whose vectors are multiplied at once, so that the products stay in the cache.
SCANNED_QUERIES, SCANNED_POINTS = 1 << 10, 1 << 9

# A sieve is tried if the tree would have queries visit more leaves than this: each, and in all.
SLOW_VISITS = (150, 3_000_000)

# Categories are counted, and not searched, for no fewer queries than this.
FEWEST_COUNTED = 5_000

# A few queries get a scan, if that should leave one row in so many to index.
LEAST_NARROWING = 8

# In approx mode, a `match` block with fewer distinct rows is searched exactly, which is quicker.
FEWEST_GRAPH_POINTS = 1_000


def rows_of_text(most: int, text_bytes: float, rows: int) -> int:
    """The rows of a chunk, up to `most`, if so many `rows` have so much text."""
    return max(1, min(most, int(CHUNK_TEXT * rows / text_bytes))) if text_bytes else most


def spans(total: int, size: int, first: int = 0) -> list[range]:
    return [range(start, min(start + size, total)) for start in range(first, total, size)]
