"""Runs numbered cases, and holds a decoder to its error type, its time and its memory."""

import random
import signal
import time
import tracemalloc
import warnings
from collections import Counter
from contextlib import contextmanager

CPU_SECONDS = 1.0
BASE_BYTES = 2 << 20
BYTES_PER_INPUT_BYTE = 300  # A byte of input can stand for a Python object.
MUTANTS_PER_CASE = 20
_HANG_SECONDS = 20.0

REFUSED = object()


class Case:
    """One valid input and its mutants, which all follow from the fuzzer and the number."""

    def __init__(self, name, number, counts):
        self.random = random.Random(f"{name}/{number}")
        self.last_input = None
        self._counts = counts

    def mutants(self, mutate, valid):
        """Some are mutants of the one before, so that damage piles up."""
        mutant = valid
        for _ in range(MUTANTS_PER_CASE):
            mutant = mutate(self.random, mutant if self.random.random() < 0.3 else valid)
            yield mutant

    def decode(self, decoder, given, error, *, size, allowance=0):
        """Returns `REFUSED` if it raises `error`. `allowance` is further memory that it may use."""
        self.last_input = given
        limit = BASE_BYTES + BYTES_PER_INPUT_BYTE * size + allowance
        # A first try may pay for an import or a collection, and then the second does not.
        for _ in range(2):
            outcome, taken, peak = _measure(decoder, given, error)
            if taken <= CPU_SECONDS and peak <= limit:
                break
        assert taken <= CPU_SECONDS, f"decoding took {taken:.1f} s"
        assert peak <= limit, f"decoding {size:,} bytes took {peak:,} bytes of memory"
        self._counts["refused" if outcome is REFUSED else "accepted"] += 1
        return outcome


def _measure(decoder, given, error):
    tracemalloc.start()
    started = time.thread_time()
    try:
        try:
            outcome = decoder(given)
        except error:
            outcome = REFUSED
        return outcome, time.thread_time() - started, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_case(name, fuzzer, number):
    """Returns how many inputs were accepted and refused."""
    case = Case(name, number, counts := Counter())
    try:
        with _no_hanging(), warnings.catch_warnings(action="error"):
            fuzzer(case)
    except Exception as error:
        error.add_note(f"The last input was {_shown(case.last_input)}")
        error.add_note(f"To see it again: python -m tests.fuzz {name} --case {number} --cases 1")
        raise
    return counts


@contextmanager
def _no_hanging():
    def interrupt(number, frame):
        raise AssertionError(f"the case has used {_HANG_SECONDS:g} s of processor time")

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _shown(value):
    try:
        return f"{value!r:.600}"
    except ValueError:
        return "one with a number too long to print"
