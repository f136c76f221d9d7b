"""`gcounter serve`: the whole app, on this machine only."""

import contextlib
import logging
import os
import signal
import socket

import click

from .base import Command, Failure, Target

HOST = "127.0.0.1"


@click.command(cls=Command)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    envvar="PORT",
    show_default=True,
    show_envvar=True,
    help="0 takes any free port.",
)
def serve(target: Target, port: int) -> None:
    """Run the dashboard, the API and the demo on 127.0.0.1."""
    from werkzeug.serving import make_server

    from ..factory import build_app

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # Or every poll is a line.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    app = build_app(target.settings, target.config)
    with _listen(port) as listener, contextlib.closing(app.extensions["gcounter"]) as site:
        with site.context():  # A store that cannot be opened fails here, not on the first page.
            site.upkeep.watch()
        server = make_server(HOST, port, app, threaded=True, fd=listener.fileno())
        click.echo(f"Using {target.describe(site.store)}")
        click.echo(f"Serving on http://{HOST}:{listener.getsockname()[1]}/ (Ctrl+C stops it)")
        server.serve_forever()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise Failure(f"Cannot listen on port {port}: {reason}. Set PORT to another.") from error
