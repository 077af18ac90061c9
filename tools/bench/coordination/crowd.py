"""A process of agents, which pass a barrier for each byte of its input: `crowd ADDR FIRST END`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from runtime.coordination import Agent, Client, Config, StatusError

BARRIER_TIMEOUT_SECONDS = 300


def main(address: str, first: str, end: str) -> None:
    client, agents = Client(address), []
    for index in range(int(first), int(end)):
        agents.append(agent := Agent())
        agent.initialize("worker", index, Config(), client, on_error=lambda error: None)
        agent.connect()
    with ThreadPoolExecutor(len(agents)) as threads:
        while os.read(0, 1):
            list(threads.map(_arrive, agents))
            os.write(1, b"\n")
    for agent in agents:
        agent.close()
    client.close()


def _arrive(agent: Agent) -> None:
    try:
        agent.barrier("step", timeout=BARRIER_TIMEOUT_SECONDS)
    except StatusError:
        # An expiry is counted from the journal. Anything else spoils the measurement.
        if all(status.error is None for status in agent.roster().tasks.values()):
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
