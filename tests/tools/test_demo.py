import gzip
import re
import shlex
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from runtime.processes import PERDURE
from runtime.sessions import WorkerClient
from runtime.tools.demo import checks
from tests.support.commands import perdure, refusal
from tests.support.marks import slow, slow_on
from tests.support.processes import descendants, is_alive
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "windows.txt").write_bytes("one\r\n\r\ntwo".encode("utf-8-sig"))
    (tmp_path / "wide.txt").write_bytes("é\n".encode("utf-16"))
    (tmp_path / "binary.gz").write_bytes(gzip.compress(b"\xff\x00\n" * 2000))
    return [tmp_path / name for name in ("windows.txt", "wide.txt", "binary.gz")]


def assert_passed(result, lines="2,004"):
    # On a slow machine a restart takes long enough for the loader to say what it waits for.
    said = [line for line in result.stderr.splitlines() if not line.startswith("waiting for")]
    assert (result.returncode, said) == (0, [])
    assert f"all {lines} lines arrived once" in result.stdout
    assert result.stdout.count("SIGKILL") == 5
    assert result.stdout.count("\nok ") == 4


@slow_on("postgres")
def test_it_passes_twice_and_its_replay_commands_work(journal, files):
    for _ in range(2):
        assert_passed(result := perdure("demo", *files, "--journal", journal))
    commands = [shlex.split(line) for line in result.stdout.splitlines() if " replay " in line]
    assert len(commands) == 3
    for _, replay, name, shown, *options in commands:
        assert shown == re.sub(r":\w+@", ":***@", journal)
        assert perdure(replay, name, journal, *options).returncode == 0


@pytest.mark.parametrize("number", [slow(signal.SIGINT), signal.SIGKILL])
def test_it_leaves_no_process_however_it_ends(tmp_path, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PERDURE, "demo"], cwd=tmp_path, **pipes) as demo:
        next(line for line in demo.stdout if "SIGKILL" in line)
        started = descendants(demo.pid)
        demo.send_signal(number)
        assert "Traceback" not in demo.communicate()[1]
    assert len(started) >= 6
    wait_until(lambda: not any(map(is_alive, started)))


def test_a_missing_or_damaged_file_is_named_before_anything_starts(tmp_path):
    assert "no file matches 'nothing.txt'" in refusal("demo", "nothing.txt", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "cut.gz").write_bytes(b"\x1f\x8bjunk")
    assert "cut.gz' is damaged" in refusal("demo", "cut.gz", cwd=tmp_path)


@pytest.mark.parametrize("lines", [["one", ""], ["one", "", "two", "two"], ["", "one", "two"]])
def test_the_check_of_lines_can_fail(files, lines):
    check = checks.LineCheck(files[:1])
    check.add(lines)
    assert not check.result().passed


def test_the_checks_of_sessions_can_fail(servers, sqlite_journal):
    with WorkerClient(servers("worker", sqlite_journal).start().address) as worker:
        worker.create_session("there")
        assert not checks.sessions_outlived(worker.list_sessions(), []).passed
        assert not checks.sessions_collected(worker, ["there"], []).passed
        assert not checks.sessions_collected(worker, ["never there"], []).passed
        assert not checks.sessions_collected(worker, [], ["gone"]).passed


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_it_away_from_the_checkout(tmp_path, files, origin, private_network):
    def run(*command, **settings):
        with private_network.outside():  # pip fetches the build's requirements.
            subprocess.run(list(map(str, command)), check=True, **settings)

    source = tmp_path / "source"
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "*.db*")
    shutil.copytree(ROOT, source, ignore=litter)
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source)
        (requirement,) = tmp_path.glob("*.whl")
        tops = {name.split("/")[0] for name in zipfile.ZipFile(requirement).namelist()}
        assert {top for top in tops if "-" not in top} == {"eventstore", "runtime"}
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "test"]):
            run("git", *step, cwd=source)
        requirement = f"git+file://{source}"
    venv.create(environment := tmp_path / "environment", symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", environment / "bin/python"
    run(*pip, "install", "-q", "--no-deps", requirement)
    shutil.rmtree(source)
    # Borrows the dependencies. A path added like this does not bring our editable install along.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    command = [environment / "bin/perdure", "demo", *files]
    assert_passed(
        subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    )
