"""Gaps between groups, units beside the typical one, and shifts from a population.

All three ask what is left of the decisions once the cases are allowed for. `rows` reads the table
for that, `controls` says which columns to allow for, `adjustment` models them, and `estimates`
turns sums of what is left into figures and statuses. `matched` gives a gap a second opinion.
"""
