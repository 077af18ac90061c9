"""`python -m tests.releases`: record this version, as it is about to be released."""

import lzma
import tempfile
from importlib.metadata import version
from pathlib import Path

import click

from runtime.replay.roles import ROLES
from tests.releases import INTERFACE, JOURNAL, RECORDS, interface
from tests.releases.samples import write_samples


@click.command()
@click.argument("journals", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(journals):
    """JOURNALS is the folder that was given to `make test-all ARGS=--basetemp=FOLDER`."""
    folder = RECORDS / version("perdure")
    if folder.exists():
        raise click.ClickException(f"{folder} exists. Raise the version in pyproject.toml.")
    with tempfile.TemporaryDirectory() as scratch:
        covered = write_samples(journals, journal := Path(scratch, "journal.db"))
        if not covered:
            raise click.ClickException(f"{journals} holds no journals. Run the tests into it.")
        folder.mkdir(parents=True)
        (folder / JOURNAL).write_bytes(lzma.compress(journal.read_bytes()))
    interface.write(interface.current(), folder / INTERFACE)
    kinds = {(name, kind) for name, role in ROLES.items() for kind in role.machine.kinds}
    for role, kind in sorted(kinds - covered):
        click.echo(f"no test left a {role}'s {kind}")
    click.echo(f"recorded {len(kinds & covered)} of {len(kinds)} kinds of event in {folder}")


main()
