"""What `--journal` takes, and that no way of writing a password gets it shown."""

import traceback
from pathlib import Path

import pytest

from eventstore.databases.location import parse_location
from eventstore.errors import JournalError
from eventstore.journal import open_journal


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("perdure.db", "perdure.db"),
        ("/runs/me@12:00/journal.db", "/runs/me@12:00/journal.db"),
        ("sqlite:///here.db", "here.db"),
        ("sqlite:////runs/a:b@c.db", "/runs/a:b@c.db"),
        ("sqlite+pysqlite:///here.db", "here.db"),
        ("~/journal.db", Path.home() / "journal.db"),
        ("~no-such-user/journal.db", "~no-such-user/journal.db"),
    ],
)
def test_paths(text, path):
    assert parse_location(text) == Path(path)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://db/runs", "db/runs"),
        ("postgres://me:hunter2@db:5433/runs", "me:***@db:5433/runs"),
        ("postgresql+psycopg://me:hunter%402@[::1]:5433/runs", "me:***@[::1]:5433/runs"),
        ("POSTGRES://me:hun:ter?2@a:1,b:2/runs", "me:***@a:1,b:2/runs"),
        ("postgres://db/runs?password=hunter@2&user=me", "db/runs?password=***&user=me"),
        ("postgres:///runs?sslpassword=hunter2", "/runs?sslpassword=***"),
    ],
)
def test_urls(text, shown):
    location = parse_location(text)
    assert str(location) == repr(location) == f"postgresql://{shown}"
    assert location.secret == f"postgresql://{text.partition('://')[2]}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has to be on a disk"),
        (":memory:", "has to be on a disk"),
        ("sqlite:///:memory:", "has to be on a disk"),
        ("sqlite://journal.db", "three slashes"),
        ("mysql://me:hunter2@127.0.0.1/runs", "at a mysql:// URL"),
        ("postgres:/me:hunter2@127.0.0.1/runs", "neither a path nor"),
        ("postgresql//me:hunter2@127.0.0.1/runs", "neither a path nor"),
        (" postgresql://me:hunter2@127.0.0.1/runs", "neither a path nor"),
        ("jdbc:postgresql://127.0.0.1/runs?password=hunter2", "neither a path nor"),
        ("me:hunter2@127.0.0.1/runs", "neither a path nor"),
        ("host=127.0.0.1 password=hunter2", "neither a path nor"),
        ("postgres://me:x@hunter2@127.0.0.1/runs", "percent-encode"),
        ("postgres://me:hunter2/x@127.0.0.1/runs", "percent-encode"),
        ("postgres://me:12/hunter2?a=b@127.0.0.1/runs", "percent-encode"),
        ("postgres://me:hunter2/runs", "percent-encode"),
        ("postgres://me:hunter2%zz@127.0.0.1/runs", "percent-encode"),
        ("postgres://me:hunter2%ff@127.0.0.1/runs", "percent-encode"),
        ("postgres://127.0.0.1/runs?PASSWORD=hunter2", "percent-encode"),
        ("postgres://127.0.0.1/runs?password=x&hunter2", "percent-encode"),
    ],
)
def test_a_mistake_is_explained_and_never_quoted(text, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(JournalError, match=words) as caught:
        open_journal(parse_location(text))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert list(tmp_path.iterdir()) == []
