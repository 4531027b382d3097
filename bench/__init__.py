"""Benchmarks and reference checks. Run each from the checkout as `python -m bench.NAME`."""
