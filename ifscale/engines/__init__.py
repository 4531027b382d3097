"""Runs tasks on a cluster. Knows nothing of fairness."""
