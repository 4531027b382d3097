"""An audit on Spark whose driver holds no more of the table than samples and counts.

The input is read in *pieces*, each a span of its rows, on which the ordinary stages run.

- `digest` and `survey` learn what the whole table is like, and fit the Spaces to that.
- `cuts` divides the population into *shards* by likeness, and `search` finds neighbours in them.
- `sampling`, `scoring` and `cases` do the rest, and `executor` offers it all to the driver.
"""
