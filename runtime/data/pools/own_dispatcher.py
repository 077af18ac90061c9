"""A dispatcher as a child process, for loaders that were given none."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eventstore.databases.location import parse_location
from runtime.processes import ServerProcess, StartError, journal_setting
from runtime.scratch import anonymous_file
from runtime.supervisor import Supervisor

# Where `perdure torchrun` keeps one for the loaders of its node.
NODE_DISPATCHER_VARIABLE = "PERDURE_NODE_DISPATCHER"


@contextmanager
def own_dispatcher(
    journal: str, suffix: str, listen: str = "127.0.0.1:0", access: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Gives its address. `suffix` goes in its stream's name, so that several share a journal."""
    location = parse_location(journal)
    env = journal_setting(location) | {"PERDURE_LOG_LEVEL": "warning", **(access or {})}
    with ExitStack() as stack:
        log = Path(f"/dev/fd/{stack.enter_context(anonymous_file()).fileno()}")
        arguments = ["dispatcher", f"--stream=dispatcher{suffix}"]
        server = ServerProcess(arguments, env=env, log=log, listen=listen)
        try:
            stack.enter_context(Supervisor()).start([server])
        except StartError as error:
            if "is owned by" not in str(error):
                raise
            raise StartError(
                f"another running loader uses the journal {location} in the same way. "
                "Give each loader its own job= name, or its own journal."
            ) from None
        yield server.address
