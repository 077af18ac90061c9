"""Rendezvous keys, and the device names in them."""

from eventstore.status import StatusError
from runtime.cluster.names import Task, on_task, task_of
from runtime.errors import ConfigError
from runtime.graphs.keys import Key, parse_key
from tests.fuzz.harness import REFUSED
from tests.fuzz.mutations import mutate_text

_WORDS = [";", ":", "/", "0", "f", "0:0", "/job:", "/task:", "/replica:0", "/device:"]


def fuzz(case):
    random = case.random
    tasks = [Task(random.choice(["ps", "a_B9"]), random.choice([0, 7, 2**31 - 1])) for _ in "ab"]
    source, destination = (f"{task}/device:CPU:0" for task in tasks)
    name = random.choice(["edge_5_x", "a/b:0", "é #fetch", "n" * 4096])
    key = Key(source, random.getrandbits(random.choice([1, 32, 64])), destination, name)
    assert _parse(case, str(key)) == key
    assert [task_of(source), task_of(destination)] == tasks

    for text in case.mutants(lambda random, text: mutate_text(random, text, _WORDS), str(key)):
        if (parsed := _parse(case, text)) is REFUSED:
            continue
        assert parse_key(str(parsed)) == parsed
        assert 0 <= parsed.incarnation < 2**64
        for device in (parsed.source, parsed.destination):
            if (task := case.decode(task_of, device, ConfigError, size=len(device))) is not REFUSED:
                assert task_of(on_task(device, str(task))) == task


def _parse(case, text):
    return case.decode(parse_key, text, StatusError, size=len(text))
