"""A node that joins a round for each line of its input, and prints its store's port.

It has a process of its own because some calls of a stock client keep the interpreter's lock.
"""

import sys

from runtime.coordination.torchrun.member import Member
from runtime.coordination.torchrun.node import Terms
from runtime.wire.addresses import parse_addresses

member = Member(parse_addresses(sys.argv[1]), Terms(run=sys.argv[2], min_nodes=1, max_nodes=1))
for _ in sys.stdin:
    print(member.join().port, flush=True)
