"""The splits that we derive from a graph, against those of a stock dispatcher."""

import grpc
import pytest

from runtime.data.tfdata import methods
from runtime.wire.pb import stock_data_pb2 as pb
from tests.support.servers import free_address, server_maker

PIPELINES = [
    "D.range(7)",
    "D.range(0)",
    "D.range(5, 2)",
    "D.range(3, 20, 4)",
    "D.range(10, -7, -3)",
    "D.range(2**62, 2**62 + 3)",
    "D.range(4, output_type=tf.float32)",
    "D.from_tensor_slices([5, 6, 7])",
    "D.from_tensor_slices(['a', 'b'])",
    "D.from_tensor_slices(tf.zeros([900, 3]))",
    "D.from_tensor_slices({'x': tf.ones([4, 2]), 'y': [1, 2, 3, 4]})",
    "D.from_tensor_slices(tf.ragged.constant([[1], [2, 3], []]))",
    "D.from_tensor_slices(tf.sparse.eye(3))",
    "D.from_tensor_slices([D.range(2), D.range(3)]).flat_map(lambda inner: inner)",
    "D.from_tensors([1, 2, 3])",
    "D.from_tensors(D.range(4)).flat_map(lambda inner: inner)",
    "D.counter()",
    "D.random(seed=1)",
    "tf.data.experimental.from_list([1, 2, 3])",
    "tf.data.experimental.from_list([(1, 'a'), (2, 'b')])",
    "D.list_files(files)",
    "tf.data.TextLineDataset(files)",
    "tf.data.TFRecordDataset(files, num_parallel_reads=2)",
    "tf.data.FixedLengthRecordDataset(files, 1)",
    "D.range(6).map(lambda x: x + 1, num_parallel_calls=2).filter(lambda x: x > 1)",
    "D.range(6).shuffle(3).batch(2).unbatch().prefetch(1).cache().repeat(2)",
    "D.range(6).skip(1).take(3).shard(2, 0)",
    "D.range(6).window(2).flat_map(lambda w: w.batch(2)).padded_batch(2)",
    "D.range(6).interleave(lambda x: D.range(x), num_parallel_calls=2)",
    "(lambda other: D.range(3).flat_map(lambda x: other))(D.range(9))",
    "D.range(6).scan(tf.constant(0, tf.int64), lambda s, x: (s + x, s)).unique()",
    "D.range(6).group_by_window(lambda x: x % 2, lambda k, w: w.batch(2), 2).ignore_errors()",
    "D.range(6).enumerate()",
    "D.zip(D.range(3), D.from_tensor_slices([1, 2, 3, 4]))",
    "(lambda twice: D.zip(twice, twice))(D.range(3))",
    "D.zip({'b': D.range(2), 'a': D.zip(D.range(4, 8), D.range(1))})",
    "D.range(2).concatenate(D.range(10, 13)).concatenate(D.range(1))",
    "D.sample_from_datasets([D.range(2), D.range(5, 8)], seed=1)",
    "D.sample_from_datasets([D.range(2), D.range(5, 8)], weights=[0.2, 0.8], seed=1)",
    "D.choose_from_datasets([D.range(2), D.range(5, 8)], D.range(2).repeat(2))",
    "tf.data.experimental.CsvDataset(files, [tf.string])",
    "D.range(3).snapshot(files[0] + '.snapshot')",
]
# Repetitions as a worker might ask for them: on past the end, ahead, and behind.
REPETITIONS = [0] * 10 + [1] * 2 + [3] * 2 + [1, 0]


@pytest.fixture(scope="module")
def dispatchers(shared_tensorflow, tmp_path_factory):
    def start(tf, kept):
        kept.dispatcher = tf.data.experimental.service.DispatchServer()
        return kept.dispatcher.target.replace("grpc://localhost", "127.0.0.1")

    folder = tmp_path_factory.mktemp("splits")
    files = [str(folder / name) for name in "abc"]
    for name in "abc":
        (folder / name).touch()
    with server_maker(folder) as make:
        ours = make("dispatcher", folder / "journal.db", "--worker-timeout", 3000).start()
        yield ours.address, shared_tensorflow.run(start), files, free_address()
    shared_tensorflow.reset()


def draw_splits(address, dataset, worker):
    with grpc.insecure_channel(address) as channel:

        def call(method, **fields):
            request = method.request(**fields).SerializeToString()
            return method.response.FromString(channel.unary_unary(method.path)(request, timeout=60))

        job = call(methods.OPEN_JOB, dataset=dataset, mode={"sharding": pb.DYNAMIC}).job
        try:
            call(methods.JOIN_ITERATION, job=job, repetition=1)
        except grpc.RpcError as error:
            return error.code()
        tasks = call(methods.WORKER_HEARTBEAT, address=worker).new_tasks
        (task,) = [task for task in tasks if task.dataset == dataset]
        replies = [
            call(methods.GET_SPLIT, task=task.iteration, source=source, repetition=repetition)
            for source in range(task.sources)
            for repetition in REPETITIONS
        ]
    return [(r.end_of_splits, r.split.dtype, r.split.tensor_content) for r in replies]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_we_hand_out_the_splits_that_stock_does(dispatchers, shared_tensorflow, pipeline):
    ours, stock, files, worker = dispatchers

    def register(tf, kept):
        dataset = eval(pipeline, {"tf": tf, "D": tf.data.Dataset, "files": files})
        register = tf.data.experimental.service.register_dataset
        return [register(f"grpc://{at}", dataset).numpy().decode() for at in (ours, stock)]

    our_id, stock_id = shared_tensorflow.run(register)
    assert draw_splits(ours, our_id, worker) == draw_splits(stock, stock_id, worker)
