"""The `perdure` command with one more role, which serves the tests' notebook."""

import click

from runtime.tools import main
from runtime.tools.servers.options import server_options
from runtime.tools.servers.serving import run_server
from runtime.wire.calls import Method
from runtime.wire.server.service import Service
from tests.eventstore.notebook import NOTEBOOK, Count, Written, write

WRITE = Method("/perdure.test.Notebook/Write", Written, Count, needs_id=True)


class NotebookService(Service):
    def __init__(self, server):
        server.command(WRITE, write)


@click.command("notebook")
@server_options(port=0)
def command(options):
    run_server(options, NOTEBOOK, "notes", NotebookService)


if __name__ == "__main__":
    main._COMMANDS["notebook"] = "__main__"
    main.main()
