"""Who may call a server, and what each mistake in setting that up is told."""

import codecs
import secrets
import socket
import threading
from contextlib import closing

import grpc
import pytest

from runtime.coordination import Agent, Config, Task
from runtime.data import Dataset, Loader
from runtime.errors import ConfigError
from runtime.sessions import Code, Graph, Session, StatusError, WorkerClient
from runtime.wire.addresses import parse_addresses
from runtime.wire.calls import CHECK_HEALTH, GET_STATUS
from runtime.wire.client.dialing import PLAINTEXT, Dialer, dialer_for
from runtime.wire.client.peer import Peer
from runtime.wire.pb.status_pb2 import StatusRequest
from runtime.wire.server.access import is_listed, parse_networks
from runtime.wire.tls import read_tls, tls_from
from runtime.wire.token import call_pass
from tests.sessions.support import fails
from tests.support.certificates import NAMED, issue, openssl
from tests.support.commands import perdure, refusal
from tests.support.data import flat
from tests.support.servers import free_address
from tests.support.waiting import wait_until


@pytest.fixture
def certificate(tmp_path):
    return issue(tmp_path)


def status(server, dialer, timeout=60):
    address = parse_addresses(getattr(server, "address", server))
    with closing(Peer("server", address, timeout=timeout, dialer=dialer)) as peer:
        return peer.call(GET_STATUS, StatusRequest())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["worker", "--listen", "0.0.0.0:0"], ["--tls-cert", "--allow-from"]),
        (["dispatcher", "--listen", "[::]:0"], ["--tls-cert", "--allow-from"]),
        (["coordinator", "--tasks", 1, "--listen", "0.0.0.0:0"], ["--tls-cert", "--allow-from"]),
        (
            ["data-worker", "--dispatcher=127.0.0.1:1", "--processes=2", "--listen=0.0.0.0:0"],
            ["--tls-cert", "--allow-from"],
        ),
        (
            [
                "data-worker",
                "--dispatcher=127.0.0.1:1",
                "--task=0",
                "--standby",
                "--processes=2",
                "--metrics-listen=0.0.0.0:0",
            ],
            ["--metrics-listen", "--allow-from"],
        ),
        (["relay", "--coordinator=127.0.0.1:1", "--listen=0.0.0.0:0"], ["--allow-from"]),
        (["run", "--coordinator=127.0.0.1:1", "--listen=0.0.0.0:0", "true"], ["loopback"]),
        (["worker", "--stock-listen", "0.0.0.0:0"], ["--stock-listen", "--allow-from"]),
        (["worker", "--metrics-listen", "0.0.0.0:0"], ["--metrics-listen", "--allow-from"]),
        (["worker", "--allow-from", "10.0.0.0/33"], ["not a network", "10.0.0.0/16"]),
        (
            ["worker", "--standby", "--listen=127.0..1:0", "--allow-from=127.0.0.1"],
            ["no such host"],
        ),
        (["worker", "--tls-client-certs"], ["--tls-cert"]),
        (["worker", "--tls-cert", "absent.pem"], ["absent.pem", "No such file"]),
    ],
)
def test_an_open_port_is_refused_before_anything_is_made(tmp_path, arguments, words):
    message = refusal(*arguments, cwd=tmp_path)
    assert [word for word in words if word not in message] == []
    assert list(tmp_path.iterdir()) == []


def test_a_mistyped_host_is_explained_whatever_guards_it(sqlite_journal):
    options = "--journal", sqlite_journal, "--listen=127.0..1:0", "--allow-from=127.0.0.1"
    assert "no such host" in refusal("worker", *options)


def test_a_standby_warns_of_a_port_in_use_and_stops_cleanly(servers, sqlite_journal):
    owner = servers("worker", sqlite_journal).start()
    standby = servers("worker", sqlite_journal, "--standby", listen=owner.address).launch()
    wait_until(lambda: "following" in standby.log.read_text())
    assert f"--listen {owner.address} is in use" in standby.log.read_text()
    assert standby.stop() == 0
    assert str(owner.pid) in status(owner, PLAINTEXT).owner


def test_networks_are_read_as_people_write_them():
    networks = parse_networks("10.1.2.3/16, 192.168.0.7 fd00::/8")
    inside = ["10.1.200.1", "::ffff:10.1.0.9", "192.168.0.7", "fd12::1%eth0"]
    assert all(is_listed(networks, host) for host in inside)
    assert not any(is_listed(networks, host) for host in ("10.2.0.1", "127.0.0.1", "::1"))


def test_allow_from_guards_every_kind_of_call(servers, sqlite_journal):
    listed = servers("worker", sqlite_journal, "--allow-from=10.0.0.0/8", "--allow-from=127.0.0.1")
    assert status(listed.start(), PLAINTEXT).role == "worker"
    server = servers("dispatcher", sqlite_journal, "--allow-from", "10.0.0.0/8").start()
    with fails(Code.PERMISSION_DENIED, "no calls from 127.0.0.1"):
        status(server, PLAINTEXT)
    with PLAINTEXT.channel(server.address) as channel:
        for path in ("/grpc.health.v1.Health/Watch", "/no.such/Call"):
            assert channel.unary_stream(path)(b"").code() is grpc.StatusCode.PERMISSION_DENIED
        # Refused at once, though the request itself never comes.
        never = threading.Event()
        endless = channel.stream_unary(GET_STATUS.path).future(iter(never.wait, True))
        assert endless.code() is grpc.StatusCode.PERMISSION_DENIED
        never.set()


def test_tls_admits_those_with_the_token(servers, sqlite_journal, certificate, tmp_path):
    server = servers("dispatcher", sqlite_journal, env=certificate.env).start()
    trust = read_tls(str(certificate.cert), None, None, "perdure")
    assert status(server, dialer_for(trust)).role == "dispatcher"
    for shown in ((), (("authorization", call_pass("another cluster's token")),)):
        with fails(Code.UNAUTHENTICATED, "PERDURE_TOKEN"):
            status(server, Dialer(trust, shown))
    with Dialer(trust).channel(server.address) as channel:
        assert (
            CHECK_HEALTH.response.FromString(channel.unary_unary(CHECK_HEALTH.path)(b"")).status
            == 1
        )

    stranger = str(issue(tmp_path, "stranger").cert)
    plain = servers("worker", sqlite_journal).start()
    for target, dialer, words in [
        (server, PLAINTEXT, "without TLS"),
        (server, dialer_for(read_tls(str(certificate.cert), None, None, None)), "TLS_NAME"),
        (server, dialer_for(read_tls(stranger, None, None, "perdure")), "TLS_CA"),
        (plain, dialer_for(trust), "does not speak TLS"),
    ]:

        def explained(target=target, dialer=dialer, words=words):
            with pytest.raises(StatusError) as failure:
                status(target, dialer, timeout=0.5)
            return words in failure.value.message

        wait_until(explained, words)


def test_client_certificates_stand_in_for_the_token(servers, sqlite_journal, tmp_path):
    authority = issue(tmp_path, "authority")
    ours = issue(tmp_path, "server", by=authority, names="IP:127.0.0.1", kind="rsa:2048")
    options = "--tls-cert", ours.cert, "--tls-key", ours.key, "--tls-ca", authority.cert
    server = servers("worker", sqlite_journal, *options, "--tls-client-certs").start()

    def as_holder_of(pair):
        return Dialer(read_tls(str(authority.cert), *map(str, pair), None))

    assert status(server, as_holder_of(issue(tmp_path, "client", by=authority))).role == "worker"
    with_token = dialer_for(read_tls(str(authority.cert), None, None, None))
    for dialer in (with_token, as_holder_of(issue(tmp_path, "forged"))):
        with pytest.raises(StatusError, match="no answer"):
            status(server, dialer, timeout=1)


def test_the_stock_port_serves_only_stock_calls(servers, sqlite_journal, certificate):
    stock = free_address()
    servers("worker", sqlite_journal, "--stock-listen", stock, env=certificate.env).start()
    with PLAINTEXT.channel(stock) as channel:
        assert b"CPU" in channel.unary_unary("/tensorflow.WorkerService/GetStatus")(b"")
    with fails(Code.PERMISSION_DENIED, "for stock peers"):
        status(stock, PLAINTEXT)


def test_a_cluster_under_tls_keeps_its_secrets(
    servers, postgres, postgres_journal, certificate, monkeypatch, tmp_path
):
    token = secrets.token_hex(16)
    env = certificate.env | {"PERDURE_TOKEN": token, "PERDURE_LOG_LEVEL": "debug"}
    dispatcher = servers("dispatcher", postgres_journal, env=env).start()
    options = "--dispatcher", dispatcher.address, "--processes", 2
    workers = servers("data-worker", postgres_journal, *options, env=env).start()
    trainer = {"PERDURE_TLS_CA": str(certificate.cert), "PERDURE_TOKEN": token, **NAMED}
    for name, value in trainer.items():
        monkeypatch.setenv(name, value)
    # A loader's own servers are in plaintext on loopback, whatever the cluster uses.
    for where in ({"dispatcher": dispatcher.address}, {"num_workers": 1}):
        with Loader(Dataset.range(500), batch_size=10, **where) as loader:
            assert flat(loader) == list(range(500))

    report, copy = tmp_path / "report.html", tmp_path / "copy.db"
    shown = [
        perdure("status", dispatcher.address, "--json"),
        perdure("replay", "report", postgres_journal, "-o", report),
        perdure("journal", "copy", postgres_journal, copy),
    ]
    assert [result.returncode for result in shown] == [0, 0, 0], shown
    assert workers.stop() == 0
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("copy.db*")} == {0}
    written = b"".join(path.read_bytes() for path in (report, copy, dispatcher.log, workers.log))
    everything = written.decode(errors="replace") + "".join(r.stdout + r.stderr for r in shown)
    key = certificate.key.read_text().splitlines()[1]
    for secret in (token, call_pass(token).split()[1], postgres.password, key):
        assert secret not in everything


def test_workers_call_each_other_under_tls(servers, sqlite_journal, certificate, monkeypatch):
    workers = [
        servers("worker", sqlite_journal, "--job=ps", "--task", index, env=certificate.env).launch()
        for index in range(2)
    ]
    cluster = {"ps": [worker.wait_ready().address for worker in workers]}
    for name, value in {"PERDURE_TLS_CA": str(certificate.cert), **NAMED}.items():
        monkeypatch.setenv(name, value)
    graph = Graph("ps:0")
    sent = graph.send(graph.constant(21.0, "float32"), "half", to="ps:1")
    doubled = Graph("ps:1").receive("half", "float32", source="ps:0") * 2
    with Session(cluster) as session, session.step() as step:
        step.run(sent)
        assert step.run(doubled) == 42

    config = Config(leader=Task("ps", 0), heartbeat_timeout=60)
    cluster["ps"].append(free_address())
    for index, worker in enumerate(workers):
        with WorkerClient(worker.address) as client:
            client.create_session("s", cluster=cluster, job="ps", task=index, coordination=config)
    with Agent() as agent:
        agent.initialize("ps", 2, config, workers[0].address)
        agent.connect()
        wait_until(lambda: {task.state for task in agent.roster().tasks.values()} == {"connected"})
    assert status(workers[0], None).coordinator.tasks["connected"] >= 2


def test_no_pass_crosses_a_channel_that_may_be_plaintext(certificate, monkeypatch):
    monkeypatch.setenv("PERDURE_TLS_CA", str(certificate.cert))
    heard = b""
    with socket.create_server(("127.0.0.1", 0)) as listener, Agent() as agent:
        channel = grpc.insecure_channel(f"127.0.0.1:{listener.getsockname()[1]}")
        agent.initialize("worker", 0, Config(), channel)
        threading.Thread(target=pytest.raises, args=[StatusError, agent.connect]).start()
        with listener.accept()[0] as connection:
            connection.sendall(b"\0\0\0\4\0\0\0\0\0")  # HTTP/2's empty settings.
            while b"perdure-call-bin" not in heard or b"worker" not in heard:
                heard += connection.recv(1 << 16)
    channel.close()
    assert b"authorization" not in heard
    assert dialer_for(None).metadata == ()


def test_pem_files_work_as_people_save_them(servers, sqlite_journal, certificate, tmp_path):
    both = tmp_path / "clé et certificat.pem"
    text = f"{certificate.cert.read_text()}\nBag Attributes\n{certificate.key.read_text()}".strip()
    both.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    env = {"PERDURE_TLS_CERT": str(both), **NAMED}
    server = servers("worker", sqlite_journal, env=env).start()
    assert status(server, dialer_for(tls_from(env))).role == "worker"


@pytest.mark.parametrize("kind", [{"kind": "rsa:2048"}, {"curve": "P-256"}, {"curve": "P-384"}])
def test_each_usable_kind_of_key_is_read_in_both_forms(tmp_path, kind):
    cert, key = map(str, issue(tmp_path, **kind))
    openssl("pkey", "-in", key, "-out", older := tmp_path / "older.key", "-traditional")
    assert read_tls(None, cert, key, None).key.startswith(b"-----BEGIN PRIVATE")
    assert read_tls(None, cert, str(older), None).key == older.read_bytes()


def test_unusable_pem_files_are_explained(certificate, tmp_path):
    cert, key = map(str, certificate)
    locked, binary, torn = (tmp_path / name for name in ("locked", "binary", "torn"))
    openssl("pkey", "-in", key, "-out", locked, "-aes256", "-passout", "pass:secret")
    openssl("x509", "-in", cert, "-out", binary, "-outform", "DER")
    torn.write_text("".join(certificate.cert.read_text().splitlines(keepends=True)[::2]))
    for given, words in [
        ((cert, locked), "has a passphrase"),
        ((binary, key), "no certificate in PEM"),
        ((torn, key), "damaged"),
        ((key, cert), "no certificate in PEM"),
        ((cert, None), "no private key"),
        ((None, key), "needs its certificate"),
        ((cert, issue(tmp_path, "other").key), "issued together"),
        ((cert, certificate.key.read_text()), "give its path"),
        (issue(tmp_path, "edwards", kind="ed25519"), "RSA, P-256 or P-384"),
        (issue(tmp_path, "wide", curve="P-521"), "RSA, P-256 or P-384"),
        ((tmp_path, key), "Is a directory"),
        (("/dev/zero", key), "too large"),
    ]:
        with pytest.raises(ConfigError, match=words) as failure:
            read_tls(None, *(path and str(path) for path in given), None)
        assert certificate.key.read_text().splitlines()[1] not in str(failure.value)
