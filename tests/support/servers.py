from contextlib import contextmanager

from runtime.processes import ServerProcess
from runtime.tools.free_ports import free_addresses


def free_address():
    return str(free_addresses(1)[0])


@contextmanager
def server_maker(folder):
    made = []

    def make(role, journal, *arguments, env=None, **options):
        log = folder / f"{role}-{len(made)}.log"
        log.touch()
        env = {"PERDURE_JOURNAL": str(journal), **(env or {})}
        made.append(ServerProcess([role, *map(str, arguments)], env=env, log=log, **options))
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
