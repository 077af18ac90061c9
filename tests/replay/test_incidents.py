"""Each answer names the cause that was planted, with every server down."""

import math
import socket

import numpy as np
import pytest

from runtime.replay import Journal, JournalError
from tests.replay.conftest import BAD_LINE
from tests.replay.support import as_json, perdure, refusal


def answer(*arguments, status=0):
    result = perdure("replay", *arguments)
    assert (result.returncode, result.stderr) == (status, "")
    return result.stdout


def summary(incidents, subject):
    with Journal(incidents.journal) as journal:
        return " ".join(journal.story(subject).summary)


def test_a_session_was_collected_by_its_masters_restart(incidents):
    told = answer("story", incidents.journal, "session:train")
    assert 'because master "chief" restarted (incarnation 1 became 2)' in told.splitlines()[1]
    assert "with no clean stop" in told  # The worker's own crash, which the session outlived.
    assert "and collected 1 session" in summary(incidents, "chief")
    assert "still open" in summary(incidents, "train-again")


def test_a_completion_was_reported_only_after_its_workers_restart(incidents):
    (told,) = as_json("story", incidents.journal, "task:1")
    assert "data-worker/0 crashed before reporting" in told["summary"][1]
    assert "reported only after the worker's restart" in told["summary"][1]
    kinds = [moment["event"]["kind"] for moment in told["moments"]]
    assert kinds[-4:] == ["TaskFinished", "ServerStarted", "TaskCompleted", "CompletionReported"]
    assert "It started 3 times, 2 of them after a crash" in summary(incidents, "data-worker/0")


def test_a_split_was_moved_off_a_dead_worker(incidents):
    cause = "because the loader could not reach data-worker/0: its stream ends at"
    told = answer("story", incidents.journal, "split:0")
    assert f"moved from data-worker/0 to data-worker/1, {cause}" in told
    assert 'of job "images" (iteration 4) it arrived from data-worker/1' in told
    assert summary(incidents, "data-worker/0").endswith("has died since or is still running.")
    assert "It stopped cleanly at" in summary(incidents, "worker/ps/0")
    assert cause in summary(incidents, f"task:{incidents.dead_task}")


def test_a_bad_record_is_in_each_attempt_at_the_step_where_the_loss_jumped(incidents):
    found = as_json("batch", incidents.journal, "--job", "train", "--step", incidents.bad_step)
    number = (BAD_LINE - 1) // 25
    pair = [number - number % 2, number - number % 2 + 1]
    assert [(b["attempt"], b["number"]) for b in found] == [(a, n) for a in (1, 2) for n in pair]
    lines = incidents.corpus.read_text().splitlines()
    bad = [r for batch in found for r in batch["records"] if lines[r["line"] - 1] == "1e30"]
    assert [(r["file"], r["line"]) for r in bad] == [(str(incidents.corpus), BAD_LINE)] * 2

    told = answer("batch", incidents.journal, number, "--job", "train", "--rank", 0)
    assert told.count(f"corpus.txt, line {BAD_LINE}\n") == told.count("by data-worker/0") == 2
    assert "attempt 2 of 2" in told
    message = refusal("replay", "batch", incidents.journal, 70, "--job", "train")
    assert f"not recorded for rank 0. The journal has batches from 0 to {pair[1]}" in message


def test_a_jobs_story_gives_each_ranks_host_last_batch_and_wait(incidents):
    with Journal(incidents.journal) as journal:
        (rank,) = journal.story("job:train").ranks
        with pytest.raises(JournalError, match="has jobs images, train and warm-up"):
            journal.batches(0)
    assert (rank["host"], rank["rollbacks"]) == (socket.gethostname(), 1)
    assert (rank["last_step"], rank["last_batch"]) == (
        incidents.bad_step,
        2 * incidents.bad_step + 1,
    )
    assert rank["waited_seconds"] > 0
    assert "Cause: the trainer went back to batch 40." in answer(
        "story", incidents.journal, "job:train"
    )


def test_one_task_never_reached_a_barrier(incidents):
    told = answer("story", incidents.journal, "saved")
    assert "It was never reached by task worker/2 (connected)" in told
    assert 'barrier "saved" failed without task worker/2' in summary(incidents, "task:worker/2")
    assert 'Key "checkpoint" was deleted' in summary(incidents, "key:checkpoint/latest")


def test_a_variable_turned_nan_and_its_last_good_value_can_be_saved(incidents, tmp_path):
    (told,) = as_json("story", incidents.journal, "variable:embeddings")
    assert "It turned NaN (row 13)" in told["summary"][0]
    assert "in update 13," in told["summary"][0]
    (spoiler,) = [m["event"] for m in told["moments"] if "NaN" in m["because"]]
    before = f"{spoiler['stream']}@{spoiler['position'] - 1}"
    file = tmp_path / "good.npy"
    answer("state", incidents.journal, "--at", before, "--variable", "embeddings", "--save", file)
    expected = np.zeros((50, 4), np.float32)
    expected[1:13] = 1
    np.testing.assert_array_equal(np.load(file), expected, strict=True)
    with Journal(incidents.journal) as journal:
        assert math.isnan(journal.variable("embeddings", at=spoiler["time"])[13, 0])
    changes = answer(
        "diff", incidents.journal, before, f"{spoiler['stream']}@{spoiler['position']}"
    )
    assert "~ variables[embeddings].updates: 12 -> 13" in changes
    assert "from 0 to 1, 4 NaN>" in changes


def test_the_audit_finds_the_two_faults_and_blames_nothing_that_was_survived(incidents):
    findings = as_json("audit", incidents.journal, status=1)
    faults = {(f["rule"], f["subject"]) for f in findings if f["level"] == "fault"}
    assert faults == {("variable-nan", "variable:embeddings"), ("failed-barrier", "barrier:saved")}
    assert {"crash", "split-moved"} <= {f["rule"] for f in findings if f["level"] == "note"}
    data = ["--stream=dispatcher", "--stream=data-worker/0", "--stream=data-worker/1"]
    assert answer("audit", incidents.journal, *data).splitlines()[-1].startswith("No faults")
    assert all(verdict["ok"] for verdict in as_json("verify", incidents.journal))


def test_an_unknown_subject_suggests_near_ones(incidents):
    with Journal(incidents.journal) as journal:
        for wrong, right in [
            ("variable:embedings", "Did you mean variable:embeddings"),
            ("embed", "Did you mean variable:embeddings"),
            ("worker:data-worker/7", "Did you mean worker:data-worker/"),
            ("train", "can mean job:train and session:train"),
            ("split:99", "Splits are numbered from 0"),
            ("split:x", "Write split:NUMBER"),
        ]:
            with pytest.raises(JournalError, match=right):
                journal.story(wrong)


def test_no_pipeline_is_ever_loaded(incidents, monkeypatch):
    monkeypatch.delattr("pickle.loads")
    monkeypatch.delattr("cloudpickle.loads")
    with Journal(incidents.journal) as journal:
        events = list(journal.events())
        assert len(events) == sum(map(len, journal.streams().values()))
        assert journal.batches(0, job="train")
    stored = next(event for event in events if event.kind == "DatasetStored")
    assert set(stored.fields["definition"]["program"]) == {"bytes", "sha256"}
