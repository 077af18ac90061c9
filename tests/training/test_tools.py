"""The crash test of trainers, the demo, the example and the benchmark, each at a small size."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.support.commands import perdure
from tests.support.torchrun import OURS
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("confined")]

ROOT = Path(__file__).parents[2]


def crashtest(folder, faults, **env):
    options = "--only=sqlite", "--seed=1", f"--faults={faults}"
    return perdure("crashtest", "--trainers", *options, env={"TMPDIR": str(folder), **env})


def test_the_crash_test_passes(tmp_path):
    result = crashtest(tmp_path, 2)
    assert result.returncode == 0, result.stdout
    assert "weights and buffers are those of plain DDP" in result.stdout


@pytest.mark.parametrize("bug", ["no_generators", "no_bucket_layout"])
def test_the_crash_test_fails_without_a_part_of_the_recovery(tmp_path, bug):
    result = crashtest(tmp_path, 1, PLANTED_BUG=bug, PYTHONPATH=str(ROOT / "tests/tools/planted"))
    assert result.returncode == 1
    assert re.search(r"^FAILED after .* weights and buffers are \[", result.stdout, re.MULTILINE)


def test_the_demo(tmp_path):
    result = perdure("demo", "train", cwd=tmp_path)
    assert (result.returncode, result.stdout.count("\nok ")) == (0, 2), result
    losses = list(map(float, re.findall(r"loss (\S+)", result.stdout)))
    assert losses[-1] < losses[0] / 2
    story = perdure(*result.stdout.splitlines()[-1].split()[1:], cwd=tmp_path).stdout
    assert story.count("First, rank") == 3


def test_the_example_ends_with_the_same_weights_through_a_kill(launch):
    def run():
        return launch(*OURS, "--nproc-per-node=2", ROOT / "examples/train_job.py", "--steps=300")

    calm, struck = run(), run()
    wait_until(lambda: "step 20," in struck.output, timeout=180)
    os.kill(int(re.search(r"rank 0 is process (\d+)", struck.output)[1]), signal.SIGKILL)
    assert "going on at step" in struck.finish().log
    assert struck.output.splitlines()[-2:] == calm.finish().output.splitlines()[-2:]
    assert float(re.findall(r"accuracy (\S+)", calm.output)[-1]) > 0.85
    steps = re.findall(r"^step (\d+)", struck.output, re.MULTILINE)
    assert 299 <= len(steps) == len(set(steps))


def test_the_benchmark_times_both_sides():
    result = perdure("bench", "recovery", "--only=small", "--kills=1", "--json")
    assert result.returncode == 0, result.stderr
    (row,) = json.loads(result.stdout)["results"]
    assert row["ratio"] == row["ours"] / row["peer"] > 0
