"""Exact nearest-neighbour counting over mixed-type rows. Knows neither tables nor fairness.

- `population` is the way in: a Population answers Queries.
- `records` packs a row into a few 64-bit words, and measures exact float64 distances.
- `splits` and `build` sort the records into one tree, collapsing equal ones to a *point*.
- `leaves` keeps a float32 and one-byte copy of each leaf, and a bounding box for each node.
- `walk` walks the tree with 32 queries at once, one to a vector lane (`lanes`, `coarse`).
- `limits` bars the rows that are out of tolerance, or of the query's own person.
- `tally` keeps each query's bound, and measures the few survivors exactly into `shells`.
- `sifting` finds the leaves to scan where boxes prune little, in a sieve that `sieves` builds.
- `precise` searches in float64 alone, for queries whose neighbours float32 cannot tell apart.
- `agreement` counts rows of categories without a search, and leaves the rest to the tree.
- `narrowing` scans for the rows near a few queries, so that only those need an index.
- `flat` stands in for the tree and the walk where rows have vectors.
"""
