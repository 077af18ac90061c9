"""Leaving some of a test's cases to `make test-all`."""

import pytest


def slow(*values):
    """One case, in the list that `parametrize` takes."""
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_on(database):
    """For a test that takes `journal`: it is slow on this database, and not on the other."""
    cases = [slow(each) if each == database else each for each in ("sqlite", "postgres")]
    return pytest.mark.parametrize("journal", cases, indirect=True)
