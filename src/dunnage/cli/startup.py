"""Setting Python up for a command, most of whose life is spent importing.

These hold for the whole process, so they are never done to a program that calls the library.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from types import ModuleType

_OBJECTS_AT_START = 250_000
"""More than the modules of any command make."""


def start_quickly() -> None:
    _put_off_collecting()
    sys.modules.setdefault(_NoPlugins.NAME, _NoPlugins(_NoPlugins.NAME))


def use_utf8() -> None:
    """Definitions are UTF-8 in any locale, and so are the paths and outputs that come of them."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        # No accented path can be opened, and Python settles this only as it starts.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def _put_off_collecting() -> None:
    """What imports make is never garbage, so searching it for some is wasted, at exit too."""
    usual = gc.get_threshold()

    def resume(phase: str, _: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(resume)
            gc.freeze()
            gc.set_threshold(*usual)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(resume)
    atexit.register(gc.freeze)


class _NoPlugins(ModuleType):
    """In place of pydantic's search for its plugins, which reads every installed distribution.

    They would also be shown each secret that is validated. PYDANTIC_DISABLE_PLUGINS saves only
    half of the time, and the user's own scripts would inherit it.
    """

    NAME = "pydantic.plugin._loader"

    def get_plugins(self) -> tuple[()]:
        return ()

    def __getattr__(self, name: str) -> object:
        """A later pydantic that wants more of this module gets the real one."""
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.NAME) is self:
            del sys.modules[self.NAME]
        return getattr(import_module(self.NAME), name)
