import socket
from contextlib import contextmanager

from runtime.processes import ServerProcess


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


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
