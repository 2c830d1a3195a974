"""The names of `posix`, for Windows. This has been type-checked, and has never been run."""

from __future__ import annotations

import ctypes
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

assert sys.platform == "win32"  # a type checker for another platform stops here

import msvcrt  # noqa: E402

HANG_UP = signal.SIGBREAK
DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
PRIVATE: dict[str, Any] = {}  # a file takes its directory's access list

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
_FAIL_IMMEDIATELY, _EXCLUSIVE, _LOCK_VIOLATION = 1, 2, 33
# Nobody else can read a locked range, so the locked byte lies far beyond the file's content.
_LOCKED_BYTE = 1 << 30
_SEEKING = threading.Lock()
# There is no exec, so this process holds the lock and waits. The break is for the program alone.
_LOCK_AND_WAIT = """
import os, signal, subprocess, sys
from dunnage.system import windows
signal.signal(signal.SIGBREAK, lambda *_: None)
windows.lock(os.open(sys.argv[1], os.O_RDWR | os.O_CREAT), shared=True)
sys.exit(subprocess.call(sys.argv[2:]))
"""


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", ctypes.c_void_p * 2),
        ("offset", ctypes.c_uint64),
        ("event", ctypes.c_void_p),
    )


def lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
    flags = (0 if shared else _EXCLUSIVE) | (0 if wait else _FAIL_IMMEDIATELY)
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
    if _KERNEL.LockFileEx(handle, flags, 0, 1, 0, ctypes.byref(_Overlapped(offset=_LOCKED_BYTE))):
        return True
    if (code := ctypes.get_last_error()) != _LOCK_VIOLATION:
        raise ctypes.WinError(code)
    return False


def holding(lock_file: Path) -> list[str]:
    return [sys.executable, "-P", "-c", _LOCK_AND_WAIT, str(lock_file)]


def start_holding(
    lock_file: Path, arguments: Sequence[str | Path], **options: Any
) -> subprocess.Popen[bytes]:
    return subprocess.Popen([*holding(lock_file), *arguments], **options)


def is_held(lock_file: Path) -> bool:
    with lock_file.open("r+b") as stream:
        return not lock(stream.fileno(), wait=False)


def interrupt(process: subprocess.Popen[bytes]) -> None:
    """Only a break can be sent to one group. Go programs take it for an interrupt."""
    process.send_signal(signal.CTRL_BREAK_EVENT)


def end_group(process: subprocess.Popen[bytes], *, force: bool = False) -> None:
    with suppress(OSError):
        if not force:
            interrupt(process)
        elif group_lives(process):
            command = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
            subprocess.run(command, capture_output=True, check=False)


def group_lives(process: subprocess.Popen[bytes]) -> bool:
    return process.poll() is None


class _PipeSelector(selectors.SelectSelector):
    """A selector for pipes, since `select` on Windows takes only sockets."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = [key for key in self.get_map().values() if _can_read(key.fd)]
        if not ready:
            time.sleep(timeout or 0)
        return [(key, selectors.EVENT_READ) for key in ready]


def _can_read(descriptor: int) -> bool:
    handle, waiting = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), ctypes.c_uint32()
    is_open = _KERNEL.PeekNamedPipe(handle, None, 0, None, ctypes.byref(waiting), None)
    return not is_open or waiting.value > 0  # the read finds a closed pipe's end


def pipe_selector() -> selectors.BaseSelector:
    return _PipeSelector()


def become(program: Path, arguments: list[str]) -> NoReturn:
    signal.signal(signal.SIGINT, lambda *_: None)  # the console tells the program too
    sys.exit(subprocess.call([str(program), *arguments]))


def wait_for_signal() -> None:
    time.sleep(1)


def discard_typed_input() -> None:
    while msvcrt.kbhit():
        msvcrt.getwch()


def set_mode(descriptor: int, mode: int) -> None:
    """The only mode is read-only, and a file that has it cannot be replaced or deleted."""


def set_owner(descriptor: int, like: os.stat_result) -> None:
    """`stat` reports no owner."""


def sync_folder(path: Path) -> None:
    """A directory cannot be opened as a file."""


def start_syncing(descriptor: int, offset: int, size: int) -> None:
    """Windows writes behind of its own accord."""


def reserve(descriptor: int, size: int) -> None:
    """Windows gives the room back when the file is closed."""


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    with _SEEKING:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


def user_id() -> int:
    return 0  # as `stat` reports for every file


def account_home() -> Path:
    return Path.home()


def memory_size() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, then the physical total
    if not _KERNEL.GlobalMemoryStatusEx(status):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(status[1])
