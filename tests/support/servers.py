from contextlib import contextmanager

from runtime.processes import ServerProcess
from tests.support.ports import free_address


@contextmanager
def server_maker(folder):
    made = []

    def make(role, journal, *arguments, env=None, **options):
        log = folder / f"{role}-{len(made)}.log"
        log.touch()
        env = {"PERDURE_JOURNAL": str(journal), **(env or {})}
        arguments = [role, *map(str, arguments)]
        # Several processes would also take the ports that follow.
        if not any(argument.startswith("--processes") for argument in arguments):
            options.setdefault("listen", free_address())
        made.append(ServerProcess(arguments, env=env, log=log, **options))
        return made[-1]

    try:
        yield make
    finally:
        for server in made:
            server.kill()
    logs = {server.log.name: server.log.read_text(errors="replace") for server in made}
    for name, text in logs.items():
        print(f"--- {name}\n{text}")
    assert not [name for name, text in logs.items() if "Traceback" in text]
