"""Being process 1 of a container, to which the kernel hands every orphan. Linux only."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

LISTENING = "/tmp/.dunnage-listening"
"""Until this file is there, the kernel drops a SIGTERM for process 1 without a trace."""


def split_off_init() -> None:
    """Return in a child, while this process reaps orphans and passes on the first stop signal.

    The child cannot do the reaping: it would take exit codes that `subprocess` is waiting for.
    Call it before any thread is started.
    """
    if sys.platform != "linux":
        return
    heeded = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, heeded)
    with suppress(OSError):
        Path(LISTENING).touch()
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return
    interrupted = False
    while True:
        if signal.sigwait(heeded) != signal.SIGCHLD and not interrupted:
            # A second one would break off the cleaning up that the first began.
            os.kill(child, signal.SIGTERM)
            interrupted = True
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                os._exit(code if code >= 0 else 128 - code)
