"""`gcounter serve`: the whole app, on this machine only."""

import contextlib
import logging
import os
import signal
import socket

import click

from .base import Command, Failure, Target

HOST = "127.0.0.1"
THREADS = 16
# A request takes a thread only once it has wholly arrived, so one that stalls costs a connection.
MOST_CONNECTIONS = 800  # select() takes file numbers up to 1,023.
IDLE_SECONDS = 10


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
    from waitress.server import create_server

    from ..factory import build_app
    from ..request_hooks import MAX_BODY_BYTES

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Or every short wait is a line.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    app = build_app(target.settings, target.config)
    with _listen(port) as listener, contextlib.closing(app.extensions["gcounter"]) as site:
        with site.context():  # A store that cannot be opened fails here, not on the first page.
            site.upkeep.watch()
        server = create_server(
            app,
            sockets=[listener],
            threads=THREADS,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=1,
            max_request_body_size=2 * MAX_BODY_BYTES,  # Below this, the app words the refusal.
            inbuf_overflow=2 * MAX_BODY_BYTES,  # So that no body takes a file.
            clear_untrusted_proxy_headers=False,  # The access check turns proxies away by them.
        )
        click.echo(f"Using {target.describe(site.store)}")
        click.echo(f"Serving on http://{HOST}:{listener.getsockname()[1]}/ (Ctrl+C stops it)")
        server.run()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise Failure(f"Cannot listen on port {port}: {reason}. Set PORT to another.") from error
