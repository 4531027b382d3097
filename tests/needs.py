"""What a test does when something that it needs is absent."""

import os

import pytest


def require(available, reason):
    """Skip without something that is not installed, except in CI, which installs it all."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
