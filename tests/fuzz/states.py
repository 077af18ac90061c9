"""Loader states: one rank's, all ranks' at another world size, and as torch checkpoints them."""

import json
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

from runtime.data import Dataset, StateError
from runtime.data.loader.states.checkpointable import Checkpointable
from runtime.data.loader.states.splits import Rank
from runtime.wire.pb import data_pb2 as pb
from tests.fuzz.harness import REFUSED
from tests.fuzz.mutations import mutate_text, mutate_tree


# Time and memory grow with this limit, so a low one lets every case stay small.
@patch("runtime.data.loader.states.splits.MAX_EPOCHS_BEHIND", 1000)
def fuzz(case):
    random = case.random
    dataset = Dataset.range(random.randrange(200), split_size=random.randint(1, 9))
    pipeline = (dataset.filter(bool) if random.random() < 0.5 else dataset)._pipeline
    size, fingerprint = random.randint(1, 4), pipeline.fingerprint()
    ranks = [Rank(pipeline.layout, fingerprint, rank, size) for rank in range(size)]
    positions = [_part_way(random, rank) for rank in ranks]
    text = json.dumps([rank.save(at) for rank, at in zip(ranks, positions, strict=True)])
    states = json.loads(text)
    for rank, state in zip(ranks, states, strict=True):
        assert rank.save(_load(case, rank, state, text)) == state
    resized = replace(ranks[0], world_size=random.randint(1, 5))
    assert _load(case, resized, states, text) is not REFUSED

    def mutate(random, tree):
        return mutate_tree(random, tree, foreign=True)

    for mutant in case.mutants(mutate, states[0]):
        _load(case, ranks[0], mutant, text)
    for mutant in case.mutants(mutate, states):
        _load(case, resized, mutant, text)
    loader = SimpleNamespace(load_state_dict=resized.load)
    load = Checkpointable(loader, None, strict=True).load_state_dict
    for mutant in case.mutants(lambda random, text: mutate_text(random, text, "[{9"), text):
        saved = {"ranks": mutant} if random.random() < 0.9 else mutate(random, {"ranks": text})
        case.decode(load, saved, StateError, size=len(mutant))


def _part_way(random, rank):
    position = rank.start_of(random.randrange(3), batches=random.randrange(100))
    weight = rank.layout.weigh(position.plan)
    plan = rank.layout.slice(position.plan, random.randint(0, weight), weight)
    if plan and rank.layout.length is None:
        plan = (plan[0].at(random.randint(1, 5), random.getrandbits(32)), *plan[1:])
    return position._replace(plan=plan)


def _load(case, rank, state, valid_text):
    position = case.decode(rank.load, state, StateError, size=len(valid_text))
    if position is not REFUSED:
        # What was accepted can be sent to a dispatcher, saved, and loaded again.
        for span in position.plan:
            pb.Span(**span._asdict())
        saved = json.loads(json.dumps(rank.save(position)))
        assert rank.save(rank.load(saved)) == saved
    return position
