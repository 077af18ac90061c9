"""The errors that a trainer can meet, and the checks of its arguments."""

import operator
import os
import sys
import warnings
from typing import SupportsIndex


class DataError(Exception):
    """The pipeline could not produce an element.

    `index` is the source index of the record at fault, if there is one.
    """

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


class SourceError(DataError):
    """A fault whose message already names the file, line or split concerned."""


class StateError(ValueError):
    """A saved position does not fit this loader."""


class ReplacedError(Exception):
    """A newer loader has taken this one's place in its job."""


def whole_number(name: str, value: SupportsIndex, low: int, high: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {number:,}")
    return number


def warn(message: str) -> None:
    """A warning that points at the user's own line, however deep in this package it arises."""
    package, frame, level = os.path.dirname(__file__), sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
