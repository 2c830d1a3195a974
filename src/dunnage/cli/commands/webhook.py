"""The command that the webhook's pods run."""

from __future__ import annotations

import signal
import threading
from pathlib import Path

import click

_LINGER_SECONDS = 5


@click.command(hidden=True)
@click.argument("certificates", type=click.Path(path_type=Path))
def webhook(certificates: Path) -> None:
    """Serve the admission webhook, with the tls.crt and tls.key in CERTIFICATES."""
    from dunnage.cluster.connect import connect, locate
    from dunnage.display import one_line
    from dunnage.events import Event, Note
    from dunnage.webhook.names import PORT
    from dunnage.webhook.review import Reviewer
    from dunnage.webhook.server import WebhookServer

    def log(event: Event) -> None:
        if isinstance(event, Note):
            click.echo(one_line(event.text), err=True)

    reviewer, ending = Reviewer(connect(locate((), None)), log), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    with WebhookServer("", PORT, certificates, reviewer.review).running(_LINGER_SECONDS):
        click.echo(f"Serving on port {PORT}", err=True)
        ending.wait()
    click.echo("Stopped", err=True)


COMMANDS = [webhook]
