"""A Postgres that others have set up: their settings, extensions and poolers."""

import asyncio
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest

from eventstore.databases.location import parse_location
from eventstore.errors import JournalError
from eventstore.journal import list_streams, open_journal
from tests.eventstore.hosting import STREAM, GatedStore, begin, fill, lines, sql, until
from tests.eventstore.notebook import NOTEBOOK
from tests.eventstore.postgres.clusters import PgBouncer, administer
from tests.support.journals import state_of


@pytest.fixture
def journal(postgres_journal):
    return postgres_journal


def set_default(journal, setting):
    administer(journal, f"ALTER DATABASE {journal.rpartition('/')[2]} SET {setting}")


def schemas_with_a_journal(journal):
    query = "SELECT schemaname FROM pg_tables WHERE tablename = 'perdure_version'"
    return [name for (name,) in administer(journal, query)]


@pytest.mark.parametrize("read_only", [False, True])
async def test_no_time_out_ends_our_work(journal, read_only):
    with open_journal(parse_location(journal)) as database:
        await fill(database, 1)
    names = "'statement_timeout', 'transaction_timeout', 'idle_session_timeout'"  # Where known.
    limits = administer(journal, f"SELECT name FROM pg_settings WHERE name IN ({names})")
    name = journal.rpartition("/")[2]
    administer(journal, *(f"ALTER DATABASE {name} SET {limit} = 300" for (limit,) in limits))
    with open_journal(parse_location(journal), read_only=read_only) as database:
        assert sql(database, "SELECT 1 FROM pg_sleep(0.4)") == [(1,)]
        for (limit,) in limits:
            assert sql(database, f"SHOW {limit}") == [("0",)]


async def test_a_write_waits_for_a_row_whatever_the_default_isolation(journal):
    set_default(journal, "default_transaction_isolation = serializable")
    with open_journal(parse_location(journal)) as database, psycopg.connect(journal) as other:
        claim = GatedStore(database).claim
        with closing(claim.connection):
            other.execute("UPDATE streams SET pruned_through = 0")
            renewal = await begin(asyncio.to_thread(claim.renew, 0))
            await until(lambda: administer(journal, "SELECT 1 FROM pg_locks WHERE NOT granted"))
            other.commit()
            await renewal
        assert list_streams(database)[0].renewals == 1


async def test_an_extensions_tables_and_views_are_nobodys(journal):
    administer(
        journal,
        "CREATE EXTENSION pg_stat_statements",
        "CREATE TABLE spatial_ref_sys (x int)",  # As PostGIS has.
        "ALTER EXTENSION pg_stat_statements ADD TABLE spatial_ref_sys",
    )
    with pytest.raises(JournalError, match="is empty"):
        open_journal(parse_location(journal), read_only=True)
    with open_journal(parse_location(journal)) as database:
        await fill(database, 1)
    assert state_of(journal, STREAM, NOTEBOOK) == lines(1)


def test_someones_table_beside_an_extension_is_named(journal):
    administer(journal, "CREATE EXTENSION pg_stat_statements", "CREATE TABLE users (x int)")
    with pytest.raises(JournalError, match="holds other tables, such as 'users'"):
        open_journal(parse_location(journal))


async def test_tables_later_on_the_search_path_are_left_alone(journal):
    administer(journal, "CREATE SCHEMA runs", "CREATE TABLE public.events (x int)")
    url = f"{journal}?options=-csearch_path%3Druns,public"
    with open_journal(parse_location(url)) as database:
        await fill(database, 1)
    assert schemas_with_a_journal(journal) == ["runs"]
    assert administer(journal, "SELECT x FROM public.events") == []


def test_a_search_path_that_leads_nowhere(journal):
    with pytest.raises(JournalError, match="CREATE SCHEMA"):
        open_journal(parse_location(f"{journal}?options=-csearch_path%3Dabsent"))


@pytest.mark.parametrize(
    ("options", "schema"),
    [
        ("-csearch_path=runs", "runs"),
        ("-c work_mem=8MB  -c search_path=runs,public", "runs"),
        ("--search-path=runs -c statement_timeout=1", "runs"),
        (r'-csearch_path="My\ runs"', "My runs"),
    ],
)
@pytest.mark.parametrize("setting", ["", "ignore_startup_parameters = options"])
async def test_options_hold_behind_pgbouncer(postgres, journal, options, schema, setting):
    administer(journal, f'CREATE SCHEMA "{schema}"')
    with PgBouncer(postgres, setting) as pooler:
        url = f"{pooler.route(journal)}?options={quote(options)}"
        with open_journal(parse_location(url)) as database:
            await fill(database, 1)
        assert state_of(url, STREAM, NOTEBOOK) == lines(1)
    assert schemas_with_a_journal(journal) == [schema]


def test_options_from_the_environment_hold_behind_pgbouncer(postgres, journal, monkeypatch):
    administer(journal, "CREATE SCHEMA runs")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=runs")
    with PgBouncer(postgres) as pooler:
        open_journal(parse_location(pooler.route(journal))).close()
    assert schemas_with_a_journal(journal) == ["runs"]


def test_options_that_only_a_start_can_set_still_hold(journal):
    options = quote("-c log_disconnections=on -S 8192 -c application_name=mine")
    with open_journal(parse_location(f"{journal}?options={options}")) as database:
        names = "log_disconnections", "work_mem", "application_name"
        assert [sql(database, f"SHOW {name}")[0][0] for name in names] == ["on", "8MB", "mine"]


def test_a_pooler_that_shares_sessions_is_refused(postgres, journal):
    with (
        PgBouncer(postgres, "pool_mode = transaction") as pooler,
        open_journal(parse_location(pooler.route(journal))) as database,
        pytest.raises(JournalError, match="Use session mode"),
    ):
        GatedStore(database)
