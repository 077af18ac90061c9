"""The vote, among more ranks than it has in one hop. Each rank is a thread, on real gloo."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from runtime.training.group import Group


@pytest.mark.parametrize("size", [1, 2, 4, 5, 9])
def test_every_rank_hears_each_ranks_flag(size, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = dist.HashStore()

    def vote(rank):
        group = Group(torch.device("cpu"), timeout=60)
        group.rank, group.size = rank, size
        group._control = dist.ProcessGroupGloo(store, rank, size)
        return group, [group.any(rank == voter, False) for voter in range(size)]

    with ThreadPoolExecutor(size) as threads:
        results = list(threads.map(vote, range(size)))
    assert [heard for _, heard in results] == [[[True, False]] * size] * size
