"""`perdure bench coordination` at a small size. Its figures are checked for sense, not speed."""

import importlib.util
import json

import pytest

from tests.support.commands import perdure


@pytest.mark.slow
@pytest.mark.usefixtures("confined")
@pytest.mark.skipif(importlib.util.find_spec("jax") is None, reason="install the `peers` extra")
def test_it_measures_keys_barriers_and_rendezvous_and_leaves_nothing(tmp_path):
    options = "--tasks", 20, "--seconds", 0.1, "--json"
    done = perdure("bench", "coordination", *options, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)["results"]
    *timed, expired = results[:6]
    assert [result["peer_name"] for result in results[6:]] == [
        *["JAX's service"] * 4,
        *("TCPStore", "c10d", "ours, of 2", "ours, of 2", ""),
    ]
    assert all(result["ours"] > 0 for result in results[6:])
    assert [(result["setting"], result["name"]) for result in timed] == [
        *(
            (setting, name)
            for name in ("durable sets", "gets")
            for setting in ("direct", "relayed")
        ),
        ("", "barrier of 20 tasks"),
    ]
    assert all(result["ratio"] == result["ours"] / result["peer"] > 0 for result in timed)
    assert (expired["ours"], expired["met"]) == (0, True)
    assert not list(tmp_path.iterdir())
