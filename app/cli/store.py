"""`gcounter store`: the local store alone, for an app of your own."""

import contextlib
import signal

import click

from ..settings import Settings
from ..stores import LOCAL_PROJECT, local_folder
from .base import failing_in_one_line


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8081,
    show_default=True,
    help="0 takes any free port.",
)
def store(port: int) -> None:
    """Run the local store on 127.0.0.1, and print the line that points NDB at it."""
    from gcounter.testing import localstore

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with failing_in_one_line(), contextlib.suppress(KeyboardInterrupt):
        settings = Settings.load({})
        folder, project = local_folder(settings), settings.project or LOCAL_PROJECT
        with localstore.serve(folder, port) as running:
            click.echo(f"Serving the local store in {folder} (Ctrl+C stops it)", err=True)
            click.echo(
                f"export DATASTORE_EMULATOR_HOST={running.host} GOOGLE_CLOUD_PROJECT={project}"
            )
            running.wait()
