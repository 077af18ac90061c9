"""A short round of each fuzzer, and proof that the harness notices what it should."""

import time
from collections import Counter

import pytest

from tests.fuzz import harness
from tests.fuzz.fuzzers import FUZZERS
from tests.fuzz.harness import run_case

CASES = 200


@pytest.mark.parametrize("name", FUZZERS)
def test_a_decoder_accepts_or_refuses_cleanly(name):
    counts = sum((run_case(name, FUZZERS[name], number) for number in range(CASES)), Counter())
    # Mutants that all passed, or all failed at the first check, would show nothing.
    assert min(counts["accepted"], counts["refused"]) > 2 * CASES


def spin(given):
    started = time.thread_time()
    while time.thread_time() < started + 0.02:
        pass


@pytest.mark.parametrize(
    ("decoder", "error", "match"),
    [
        (lambda given: given[5], IndexError, "--case 7"),
        (lambda given: given * 10**7, AssertionError, "bytes of memory"),
        (spin, AssertionError, "decoding took"),
    ],
)
def test_another_error_or_too_much_memory_or_time_fails_a_case(monkeypatch, decoder, error, match):
    monkeypatch.setattr(harness, "CPU_SECONDS", 0.01 if decoder is spin else 60)
    with pytest.raises(error, match=match):
        run_case("planted", lambda case: case.decode(decoder, b"x", ValueError, size=1), 7)
