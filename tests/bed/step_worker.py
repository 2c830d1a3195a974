"""A program that carries out the step that arrives as JSON on standard input.

Each event is a line of JSON on standard output, and the last line is `{"result": …}`. The result
holds plans and outputs in clear, so it is for the caller alone.
"""

from __future__ import annotations

import sys
from contextlib import suppress

from dunnage.events import Event
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Step
from dunnage.runners.local import LocalRunner


def main() -> int:
    def write(line: str) -> None:
        with suppress(OSError):  # the step goes on, and saves its state, with nobody listening
            sys.stdout.buffer.write(f"{line}\n".encode())
            sys.stdout.flush()

    def emit(event: Event) -> None:
        write(event.model_dump_json())

    step, stop = Step.model_validate_json(sys.stdin.buffer.read()), Stop()
    with stop.on_signals():
        result = LocalRunner().run(step, emit, stop)
    write(f'{{"result":{result.model_dump_json()}}}')
    return 1 if result.problems else 0


if __name__ == "__main__":
    sys.exit(main())
