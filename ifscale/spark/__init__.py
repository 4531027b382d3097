"""The search and the scoring on Spark's executors."""
