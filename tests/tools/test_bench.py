"""`perdure bench` at a small size. Its figures are checked for sense, never for speed."""

import importlib.util
import json
import os
import tempfile

import psycopg
import pytest

from eventstore.databases.location import parse_location
from eventstore.journal import open_journal
from runtime.tools.bench.results import Result, interleaved_medians, report
from runtime.tools.bench.storage import on_each_storage
from tests.support.benchmarks import assert_judged
from tests.support.commands import perdure, refusal
from tests.support.mounts import share_tmpdir

NAMES = [
    "appends, 1 caller",
    "appends, 64 callers",
    "replay of 1,500 events",
    "memory added by replay",
    "restart after 1,500 events",
    "memory of an idle worker",
]


def bench(*arguments, **settings):
    result = perdure("bench", "journal", "--events", 1500, *arguments, **settings)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    return result


@pytest.mark.usefixtures("postgres")  # Skips where there are no Postgres programs.
def test_it_measures_both_databases_and_leaves_nothing():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # As root, the scratch Postgres runs as another user.
        results = json.loads(bench("--json", env={"TMPDIR": folder}).stdout)["results"]
        assert os.listdir(folder) == []
    assert [(result["setting"], result["name"]) for result in results] == [
        (database, name) for database in ("SQLite", "Postgres") for name in NAMES
    ]
    assert_judged(results)
    for result in results:
        if "memory" not in result["name"]:
            assert result["ratio"] == result["ours"] / result["peer"] > 0


@pytest.mark.slow
def test_beside_a_sqlite_file_it_touches_only_what_it_makes(tmp_path):
    (tmp_path / "mine.db").write_text("not even a database")
    table = bench("--journal", tmp_path / "mine.db").stdout
    assert all(f"SQLite: {name}" in table for name in NAMES)
    assert "Postgres" not in table
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "mine.db": "not even a database"
    }


@pytest.mark.slow
def test_in_a_postgres_database_it_touches_only_what_it_makes(postgres, postgres_journal):
    query = "SELECT nspname, relname FROM pg_namespace n LEFT JOIN pg_class ON relnamespace = n.oid"
    with psycopg.connect(postgres_journal, autocommit=True) as connection:
        connection.execute("CREATE TABLE events (mine int)")
        before = set(connection.execute(query))
        result = bench("--journal", postgres_journal)
        assert set(connection.execute(query)) == before
    assert "Postgres: appends, 1 caller" in result.stdout
    assert postgres.password not in result.stdout + result.stderr


def test_it_measures_with_the_settings_that_the_url_gives(postgres_journal):
    def settings(storage, _):
        with psycopg.connect(storage.journal) as connection:
            seen.extend(connection.execute(f"SHOW {name}").fetchone()[0] for name in names)
        return []

    seen, names = [], ["work_mem", "search_path"]
    url = f"{postgres_journal}?options=-cwork_mem%3D9MB%20-csearch_path%3Dmine"
    on_each_storage(parse_location(url), settings, None)
    assert seen[0] == "9MB"
    assert seen[1].startswith("perdure_bench_")


def test_it_finds_a_local_place_where_tmpdir_is_shared(tmp_path, monkeypatch):
    def write(storage, _):
        open_journal(parse_location(storage.journal)).close()
        return [Result(name="files in TMPDIR", unit="", ours=len(os.listdir(shared)))]

    shared = share_tmpdir(tmp_path, monkeypatch)
    results = on_each_storage(None, write, None)
    assert {result.ours for result in results} == {0}


def test_bad_input(tmp_path, postgres):
    assert "--events" in refusal("bench", "journal", "--events", 10)
    assert "cannot make a folder" in refusal("bench", "journal", "--journal", tmp_path / "no/a.db")
    assert "does not exist" in refusal("bench", "journal", "--journal", postgres.url("absent"))


def test_a_target_bounds_the_ratio_or_else_the_figure(capsys):
    results = [
        Result(name="fast", unit="/s", ours=3000, peer=1000, at_least=2),
        Result(name="slow", unit="/s", ours=1500, peer=1000, at_least=2),
        Result(name="large", unit="MB", ours=60.25, at_most=50),
    ]
    report(results, as_json=False)
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "fast 3,000 /s 1,000 /s 3.00x ≥ 2x met" in rows
    assert "slow 1,500 /s 1,000 /s 1.50x ≥ 2x missed" in rows
    assert "large 60.2 MB ≤ 50 MB missed" in rows

    report(results, as_json=True)
    rows = json.loads(capsys.readouterr().out)["results"]
    assert [(row["ratio"], row["met"]) for row in rows] == [(3, True), (1.5, False), (None, False)]


def test_contenders_take_turns():
    figures = iter([1, 10, 900, 30, 2, 20])
    assert interleaved_medians(3, figures.__next__, figures.__next__) == [2, 20]


@pytest.mark.slow
@pytest.mark.usefixtures("confined")
def test_the_workers_benchmark_measures_and_leaves_nothing(tmp_path):
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("install the `peers` extra")
    arguments = "bench", "worker", "--steps", 100, "--table", "2MB", "--json"
    # The other parts differ only in their model, and each would load TensorFlow again.
    parts = [f"--only={part}" for part in ("rows", "strategy", "tiny", "sparse", "soak")]
    result = perdure(*arguments, *parts, env={"TMPDIR": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    results = json.loads(result.stdout)["results"]
    assert len(results) == 9
    assert all(each["ratio"] > 0 for each in results)
    assert_judged(results)
    assert list(tmp_path.glob("perdure-*")) == []
    assert "--table" in refusal("bench", "worker", "--table", "3GB")
