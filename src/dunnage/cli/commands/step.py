"""The command that a step pod runs."""

from __future__ import annotations

from contextlib import suppress

import click


@click.command(hidden=True)
@click.argument("run")
@click.argument("version")
def step(run: str, version: str) -> int:
    """Carry out the step that the store of this pod's namespace holds for RUN."""
    from dunnage.process.stop import Stop

    def write(line: str) -> None:
        with suppress(OSError):  # the step goes on, and saves its state, with nobody listening
            click.echo(line)

    stop = Stop()
    with stop.on_signals():
        from dunnage.runners.pod.worker import serve

        return 0 if serve(run, version, write, stop) else 1


COMMANDS = [step]
