"""Setting Python up for a command, most of whose life is spent importing.

These hold for the whole process, so they are never done to a program that calls the library.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys

_OBJECTS_AT_START = 250_000
"""More than the modules of any command make."""


def use_utf8() -> None:
    """Definitions are UTF-8 in any locale, and so are the paths and outputs that come of them."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        # No accented path can be opened, and Python settles this only as it starts.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def delay_garbage_collection() -> None:
    """Keep the garbage collector away from what imports create, none of which is garbage."""
    usual = gc.get_threshold()

    def resume(phase: str, _: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(resume)
            gc.freeze()
            gc.set_threshold(*usual)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(resume)
    atexit.register(gc.freeze)
