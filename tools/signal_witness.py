"""Telling a signal that was sent to this process alone from one that its children got too.

A terminal signals a whole process group, and Slurm and systemd every process of a job. The kernel
does not say which kind a signal was. So an idle child stands by, and we ask whether it got one.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

# A signal of some seconds ago was meant for the witness alone, and says nothing of ours.
_PROGRAM = """
import signal, sys, time
heard = {}
for number in map(int, sys.argv[1:]):
    signal.signal(number, lambda number, _: heard.update({number: time.monotonic()}))
print(flush=True)
for line in sys.stdin:
    print(int(time.monotonic() < heard.pop(int(line), -5) + 5), flush=True)
"""
_SWEEP_SECONDS = 0.1  # For a sender that goes through a job's processes one by one.
_ANSWER_SECONDS = 5.0


class SignalWitness:
    def __init__(self, questions: asyncio.StreamWriter, answers: asyncio.StreamReader) -> None:
        self._questions, self._answers = questions, answers
        self._turn = asyncio.Lock()

    async def also_got(self, number: int) -> bool:
        """Ask once for each signal. A witness that has died or frozen got none."""
        await asyncio.sleep(_SWEEP_SECONDS)
        async with self._turn:
            if self._questions.is_closing():
                return False
            self._questions.write(b"%d\n" % number)
            try:
                return await asyncio.wait_for(self._answers.readline(), _ANSWER_SECONDS) == b"1\n"
            except TimeoutError:
                self._questions.close()  # Or its late answer would pass for the next one.
                return False


@asynccontextmanager
async def signal_witness(numbers: Iterable[int]) -> AsyncIterator[SignalWitness]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-S", "-c", _PROGRAM, *(str(int(number)) for number in numbers)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        await process.stdout.readline()
        yield SignalWitness(process.stdin, process.stdout)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
