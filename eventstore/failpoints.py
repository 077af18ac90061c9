"""Named moments at which a crash test has the process SIGKILL itself.

`PERDURE_CRASH_AT=NAME` dies the first time that the point is reached, and `NAME:N` the Nth time.
"""

import itertools
import os
import signal

_NAME, _, _COUNT = os.environ.get("PERDURE_CRASH_AT", "").partition(":")
_visits = itertools.count(1)


def reach(name: str) -> None:
    if name == _NAME and next(_visits) >= int(_COUNT or 1):
        os.kill(os.getpid(), signal.SIGKILL)
