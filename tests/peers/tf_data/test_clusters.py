"""Stock tf.data peers with a standby, and beside TLS."""

from runtime.data import Dataset, register
from tests.peers.tf_data.remote import served
from tests.support.certificates import issue
from tests.support.servers import free_address
from tests.support.waiting import wait_until


def test_an_ipv4_list_finds_the_standby(servers, sqlite_journal, tf_process):
    owner = servers("dispatcher", sqlite_journal).start()
    standby = servers("dispatcher", sqlite_journal, "--standby", listen=free_address()).launch()
    wait_until(lambda: "following" in standby.log.read_text())
    both = f"ipv4:{standby.address},{owner.address}"
    tf_process.start_workers(both, 2)
    tf_process.open(lambda tf: served(tf, tf.data.Dataset.range(1500), both))
    seen = tf_process.take(300)
    owner.kill()
    seen += tf_process.take()
    assert len(set(seen)) == len(seen) >= 1500 - 2  # Each worker can lose one reply to the kill.


def test_stock_peers_have_ports_of_their_own(
    servers, sqlite_journal, tf_process, tmp_path, monkeypatch
):
    env, stock = issue(tmp_path).env | {"PERDURE_ALLOW_FROM": "127.0.0.1"}, free_address()
    dispatcher = servers("dispatcher", sqlite_journal, "--stock-listen", stock, env=env).start()
    options = "--dispatcher", dispatcher.address, "--stock-listen", "127.0.0.1:0"
    servers("data-worker", sqlite_journal, *options, env=env).start()
    tf_process.start_workers(stock)
    graph = tf_process.read(lambda tf: served(tf, tf.data.Dataset.range(50), stock))
    assert sorted(graph) == [*range(50)]

    for name, value in env.items():
        monkeypatch.setenv(name, value)
    name = register(Dataset.range(50), dispatcher=dispatcher.address)

    def ours(tf):
        service, spec = tf.data.experimental.service, tf.TensorSpec((), tf.int64)
        return service.from_dataset_id("distributed_epoch", f"grpc://{stock}", name, spec)

    assert sorted(tf_process.read(ours)) == [*range(50)]
