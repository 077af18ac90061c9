"""`perdure replay`, as a command, on real journals."""

import json
import os
import pty
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import pytest

from eventstore.databases.schema import events
from eventstore.machine import Machine
from runtime.processes import PERDURE
from runtime.sessions import WorkerClient
from runtime.tools import replay
from runtime.wire.pb import sessions_journal_pb2 as pb
from tests.replay.support import as_json, damage, objects, perdure, refusal, writing


def places(entries):
    return [(entry["stream"], entry["position"]) for entry in entries]


def handles(report):
    return [session["handle"] for session in report["state"]["sessions"]]


def test_a_live_journal_and_a_crashed_one_tell_the_same_story(servers, journal):
    server = servers("worker", journal).start()
    with WorkerClient(server.address) as client:
        client.create_session("old", master_task="chief", master_incarnation=1)
        client.create_session("new", master_task="chief", master_incarnation=2)
    live = as_json("log", journal)
    server.kill()

    assert as_json("log", journal) == live
    (collection,) = [entry for entry in live if entry["kind"] == "SessionsCollected"]
    assert collection["event"]["handles"] == ["old"]
    assert collection["subjects"] == ["session:old", "master:chief"]
    (before,) = as_json("state", journal, "--at", collection["position"] - 1)
    (after,) = as_json("state", journal)
    assert (handles(before), handles(after)) == (["old"], ["new"])
    (verdict,) = as_json("verify", journal)
    assert (verdict["ok"], verdict["verified_through"]) == (True, len(live))


@pytest.fixture
def two_streams(sqlite_journal):
    for stream, times in [("a", [10, 40, 20]), ("b", [5, 30, 1_500_000])]:
        with writing(sqlite_journal, stream) as writer:
            for time in times:
                writer.create(f"{stream}{time}", time=time)
    return sqlite_journal


def test_streams_merge_by_time_and_a_clock_set_back_reorders_nothing(two_streams):
    entries = as_json("log", two_streams)
    assert places(entries) == [("b", 1), ("a", 1), ("b", 2), ("a", 2), ("a", 3), ("b", 3)]
    assert entries[-1]["time"] == "1970-01-01T00:00:01.500000Z"
    assert places(as_json("log", two_streams, "--stream", "a")) == [("a", 1), ("a", 2), ("a", 3)]


def test_the_tables_read_well(two_streams):
    def words(*arguments):
        output = perdure(
            "replay", *arguments, two_streams, "--stream", "b", env={"TZ": "EST5"}
        ).stdout
        return [" ".join(line.split()) for line in output.splitlines() if line]

    assert words("log")[:2] == [
        "TIME (EST) STREAM POSITION EVENT",
        '1969-12-31 19:00:00.000005 b 1 Session "b5" was created with no master.',
    ]
    state = words("state", "--at", 1)
    assert state[0] == "b (worker) at position 1"
    assert state[state.index("sessions (1)") + 2] == "b5 0 false false"
    assert words("verify") == ["STREAM RESULT VERIFIED_THROUGH GOOD_SNAPSHOTS", "b ok 3 0"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log", "--stream", "c"], "no stream named 'c'. Its streams are 'a', 'b'."),
        (["state", "--at", "1"], "write STREAM@1, or choose one stream of 'a' and 'b'."),
        (["state", "--at", "c@1"], "names none of the streams being read"),
        (["state", "--at", "teatime"], "'teatime' is not a time, or could be two. Write it like"),
        (["state", "--save", "w.npy"], "it needs --variable"),
        (["log", "--from", "4"], "no position 4. Choose one from 0 to 3."),
        (["log", "--kind", "SessionsCreated"], "Did you mean SessionCreated"),
        (["log", "--subject", "session:a41"], "Did you mean session:a40"),
        (["log", "--subject", "session:a41", "--to", "2"], "Did you mean session:a40"),
        (["log", "--subject", "session:a41", "--subject", "b5"], "Did you mean session:a40"),
        (["log", "--subject", "split:0/1"], "Ask for the story of split:0/1"),
        (["batch"], "give either a batch's number or --step"),
        (["state", "--stream", "a", "--at", "4"], "no position 4. Choose one from 0 to 3."),
        (["state", "--stream", "a", "--at", "-1"], "no position -1. Choose one from 0 to 3."),
    ],
)
def test_a_wrong_choice_is_answered_with_the_right_ones(two_streams, arguments, cause):
    assert cause in refusal("replay", *arguments, two_streams)


@pytest.mark.parametrize(
    "arguments",
    [
        ["log", "--from", "3", "--to", "2"],
        ["log", "--since", "1m", "--until", "1h"],
        ["state", "--at", "teatime"],
        ["diff", "start", "teatime"],
        ["report", "-o", os.devnull, "--at", "teatime"],
    ],
)
def test_a_malformed_range_or_point_is_a_usage_error(two_streams, arguments):
    result = perdure("replay", arguments[0], two_streams, *arguments[1:])
    assert (result.returncode, result.stdout) == (2, "")
    assert "run backwards" in result.stderr or "is not a time" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "notice"),
    [
        (["log", "--since", "1h"], "events run from 1970-01-01 00:00:00 to 1970-01-01 00:00:01"),
        (["state", "--at", "2999-01-01"], "2999-01-01 00:00:00 is yet to come"),
        (["state", "--at", "1969-01-01"], "1969-01-01 00:00:00 is before the first event"),
    ],
)
def test_a_time_outside_the_journal_is_pointed_out(two_streams, arguments, notice):
    result = perdure("replay", *arguments, two_streams, env={"TZ": "UTC"})
    assert result.returncode == 0
    assert notice in result.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")
def test_output_to_a_full_disk_fails_in_one_line(two_streams):
    with open("/dev/full", "w") as full:
        command = [*PERDURE, "replay", "log", two_streams]
        result = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "cannot write the output: No space left on device" in message


@pytest.mark.parametrize("command", ["log", "state", "verify"])
def test_a_mistyped_path_creates_nothing(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "there is no journal at" in refusal("replay", command, "jornal.db")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("harm", [events.delete(), events.update().values(payload=b"flipped")])
def test_all_that_precedes_damage_is_shown_before_the_failure(two_streams, harm, tmp_path):
    damage(two_streams, "a", 2, harm)
    shown = {}
    more = {"story": ["session:b5"], "diff": ["start"], "report": ["-o", tmp_path / "page.html"]}
    for command in ("log", "state", "verify", "audit", *more):
        result = perdure("replay", command, two_streams, *more.get(command, []), "--json")
        (message,) = result.stderr.splitlines()
        assert message.startswith("perdure: stream 'a' is damaged at position 2")
        shown[command] = objects(result, status=1)
    assert places(shown["log"]) == [("b", 1), ("a", 1), ("b", 2), ("b", 3)]
    assert places(shown["state"]) == [("a", 1), ("b", 3)]
    assert [(v["ok"], v["verified_through"]) for v in shown["verify"]] == [(False, 1), (True, 3)]
    assert places(shown["audit"])[0] == ("a", 2)
    assert [c["path"] for c in shown["diff"] if c["stream"] == "a"] == ["sessions[a10]"]
    assert shown["report"][0]["events"] == 4
    assert "cannot be read, so this may not be how it ended" in shown["story"][0]["summary"][0]


def test_pruned_history_is_said_to_be_pruned(sqlite_journal):
    with writing(sqlite_journal, retain_bytes=1) as writer:
        for handle in "abc":
            writer.create(handle)
            writer.snapshot()
    result = perdure("replay", "log", sqlite_journal, "--json")
    assert places(objects(result)) == [("w", 3)]
    assert "was pruned, and its log starts at position 3" in result.stderr
    message = refusal("replay", "state", sqlite_journal, "--at", 1)
    assert "from 2 to 3. What came before was pruned." in message
    assert handles(as_json("state", sqlite_journal, "--at", 2)[0]) == ["a", "b"]
    assert as_json("verify", sqlite_journal)[0]["pruned_through"] == 2


def test_a_role_from_a_newer_release_hides_no_other_stream(two_streams):
    future = Machine("oracle", dict, pb.WorkerSnapshot, lambda state: [], lambda parts: {})
    with writing(two_streams, "future", future):
        pass
    result = perdure("replay", "log", two_streams, "--json")
    assert len(objects(result, status=1)) == 6
    assert "'oracle', a role that this release lacks. Upgrade Perdure" in result.stderr


def on_terminal(*arguments, columns, program):
    ours, theirs = pty.openpty()
    env = {**os.environ, "COLUMNS": str(columns)}
    with subprocess.Popen([*program, *arguments], stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        output = b""
        # Linux ends a terminal's output with an error, and macOS with an empty read.
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                output += chunk
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


NASTY = "\x1b]0;x\x07[bold]é\n\u202e\x9b"


@pytest.mark.parametrize(
    ("command", "columns"),
    [(["log"], 80), (["state"], 30), (["state"], 500), (["diff", "0"], 80), (["story", NASTY], 80)],
)
def test_what_users_named_stays_text_on_a_terminal(sqlite_journal, command, columns):
    with writing(sqlite_journal) as writer:
        writer.create(NASTY)
    arguments = "replay", command[0], sqlite_journal, *command[1:]
    result = perdure(*arguments, env={"COLUMNS": str(columns)}, is_terminal=True)
    assert (result.returncode, result.stderr) == (0, "")
    output = result.stdout
    assert r'"\x1b]0;x\x07[bold]é\n\u202e\x9b"' in output
    assert output.replace("\n", "").isprintable()
    assert ("HANDLE" in output) == (columns == 500)


def fill(journal, count):
    with writing(journal) as writer:
        writer.add(*[pb.LoggingSwitched(enabled=True)] * count)


def test_a_reader_that_leaves_early_is_no_error(sqlite_journal):
    fill(sqlite_journal, 5000)
    command = [*PERDURE, "replay", "log", sqlite_journal]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"TIME")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.slow
def test_the_logs_memory_does_not_grow_with_the_journal(sqlite_journal, monkeypatch):
    def peak_after_adding(count):
        fill(sqlite_journal, count)
        tracemalloc.start()
        try:
            replay.command.main(["log", sqlite_journal, "--json"], standalone_mode=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with open(os.devnull, "w") as nowhere:
        monkeypatch.setattr("sys.stdout", nowhere)
        short, long = peak_after_adding(6000), peak_after_adding(14_000)
    assert long < 1.5 * short


def test_long_work_shows_progress_on_a_terminal_and_clears_it(sqlite_journal):
    fill(sqlite_journal, 10_000)
    impatient = (
        "from runtime.tools import main, replay; "
        "replay.output._QUIET_SECONDS = replay.output._REDRAW_SECONDS = 0; main.main()"
    )
    program = [sys.executable, "-c", impatient]
    output = on_terminal("replay", "verify", sqlite_journal, columns=80, program=program)
    assert "\r 40% of 10,000 events in w" in output
    assert "\r\x1b[KSTREAM" in output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--from", 2, "--to", 2], [("b", 2), ("a", 2)]),
        (["--subject", "a40", "--subject", "session:b5"], [("b", 1), ("a", 2)]),
        (["--kind", "sessiondeleted"], []),
        (["--subject", "worker:a", "--to", 2], [("a", 1), ("a", 2)]),
        (["--subject", "session:a40", "--to", 1], []),
        (
            ["--since", "1970-01-01T00:00:00.00003Z", "--until", "1 Jan 1970 0:00:01 UTC"],
            [("b", 2), ("a", 2)],
        ),
        (["--since", "10m"], []),
    ],
)
def test_the_log_can_be_filtered(two_streams, options, expected):
    assert places(as_json("log", two_streams, *options)) == expected


def test_following_shows_new_events_and_new_streams_once_each(journal):
    with writing(journal, "a") as writer:
        writer.create("old")
    command = [*PERDURE, "replay", "log", journal, "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            seen = [json.loads(process.stdout.readline())]
            for stream in "aba":
                with writing(journal, stream) as writer:
                    writer.create(f"new{len(seen)}")
                seen.append(json.loads(process.stdout.readline()))
        finally:
            process.terminate()
        assert (process.stdout.read(), process.stderr.read()) == (b"", b"")
    assert places(seen) == [("a", 1), ("a", 2), ("b", 1), ("a", 3)]
