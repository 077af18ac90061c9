import os
import subprocess

from runtime.processes import PERDURE


def perdure(*arguments, env=None, cwd=None, timeout=540):
    """Run the `perdure` command to its end."""
    return subprocess.run(
        [*PERDURE, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def refusal(*arguments, **settings):
    """Run a command that must fail with one clear message, and return that message."""
    result = perdure(*arguments, **settings)
    assert result.returncode in (1, 2), result
    assert "Traceback" not in result.stderr, result.stderr
    messages = [line for line in result.stderr.splitlines() if " INFO " not in line]
    assert len(messages) == 1, result.stderr
    assert messages[0].startswith("perdure: ")
    return messages[0]
