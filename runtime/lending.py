"""How a loader under `perdure torchrun` finds the data service that its node's agent lends.

That service outlives the trainers, so a replacement has none to start, and it has one journal.
"""

import os
from multiprocessing.connection import Client
from typing import NamedTuple

from runtime.processes import StartError

LENDER_VARIABLE = "PERDURE_DATA_LENDER"  # A socket's path.


class Request(NamedTuple):
    workers: int  # For one rank.
    environment: dict[str, str]  # A script may set variables that its dataset needs.


class Loan(NamedTuple):
    address: str
    token: str


def borrow(workers: int) -> Loan | None:
    """None if there is no lender."""
    if not os.path.exists(path := os.environ.get(LENDER_VARIABLE, "")):
        return None
    with Client(path) as lender:
        lender.send(Request(workers, dict(os.environ)))
        answer: Loan | str = lender.recv()
    if isinstance(answer, str):
        raise StartError(answer)
    return answer
