import subprocess
import sys

import pytest
import torch

from tests.peers.frameworks.test_frameworks import ROOT, launch


@pytest.mark.parametrize("name", ["lightning", "trainer", "accelerate"])
def test_each_frameworks_example_trains(tmp_path, name):
    command = [sys.executable, ROOT / f"examples/with_{name}.py", tmp_path / "saved"]
    assert "weights sum to" in subprocess.check_output(command, text=True, cwd=tmp_path)
    assert any((tmp_path / "saved").iterdir())


def test_the_language_model_goes_on_at_another_world_size(tmp_path):
    def train(ranks, folder, steps):
        assert not any(launch(ranks, "examples/train_llm.py", tmp_path / folder, "--steps", steps))
        return torch.load(tmp_path / folder / "checkpoint.pt")["model"]["head.weight"]

    early = train(2, "resized", 20)
    resized, calm = train(1, "resized", 40), train(1, "calm", 40)
    assert (resized - calm).abs().max() < 1e-3 < (early - calm).abs().max()
