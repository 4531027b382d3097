"""What was decided for each row. Each type of decision is one subclass of `Outcome`."""

from ifscale.outcomes import amount, binary, classes  # noqa: F401 (each registers its type)
