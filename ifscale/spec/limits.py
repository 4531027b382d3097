"""The largest audits that ifscale accepts."""

ROWS = 2_000_000_000
SHARDED_ROWS = 8_000_000_000  # the reducers' sums hold 2^33
SHARDS = 5_000
SHARDED_VALUES = 5_000_000  # of all the columns whose values the driver must know
FEATURES = 2_000
VECTOR_LENGTH = 16_384
K = 1_000
K_VALUES = 32
SIMILARITIES = 32
DECISIONS = 100
CLASSES = 50
GROUP_VALUES = 10_000
UNITS = 10_000  # of a carried column, to be benchmarked
SHARES = 100  # columns of one group
EXTRA_ROWS = 10_000  # above or below a table in a text file
REVIEWED = 100_000  # leads, whose records then fit one sheet
THREADS = 1_024
LEAST_WEIGHT = 1e-9
GREATEST_WEIGHT = 1e9
CURVE_POINTS = 10_000
POSITION = 1e100  # on a scale, on either side of 0
