"""Locks, signals, sessions, modes and the terminal, on Linux and macOS."""

from __future__ import annotations

import errno
import fcntl
import os
import pwd
import selectors
import signal
import sys
import termios
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from collections.abc import Sequence
    from subprocess import Popen

HANG_UP = signal.SIGHUP
DETACHED: dict[str, Any] = {"start_new_session": True}
"""For `Popen`. In a session of its own, the terminal's Ctrl-C and hang-up do not reach a child."""
PRIVATE: dict[str, Any] = {"umask": 0o077}
"""For `Popen`: what the child writes is for its owner alone."""

# A POSIX record lock survives exec and is not inherited by fork, so it lasts exactly as long as
# the program, whatever becomes of dunnage or of the program's own children. The parent is checked
# after locking: had it died before, another run could have found the lock free.
_LOCK_AND_EXEC = """
import fcntl, os, signal, sys
lock, parent, *command = sys.argv[1:]
descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
os.set_inheritable(descriptor, True)
fcntl.lockf(descriptor, fcntl.LOCK_SH)
if os.getppid() != int(parent):
    sys.exit(1)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    os.execv(command[0], command)
except OSError as error:
    sys.exit(f"cannot start {command[0]}: {error.strerror}")
"""
# Closing any descriptor of a file drops a process's record locks on it. So a child must not
# inherit, and then close, one that another thread has open.
_LOCK_FILE_OPEN = threading.Lock()


def lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
    """Lock a file, and return whether that worked. Closing it or dying frees the lock."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def holding(lock_file: Path) -> list[str]:
    """Return a command prefix that keeps `lock_file` locked for as long as the program lives."""
    return [sys.executable, "-I", "-S", "-c", _LOCK_AND_EXEC, str(lock_file), str(os.getpid())]


def start_holding(lock_file: Path, arguments: Sequence[str | Path], **options: Any) -> Popen[bytes]:
    """Start a program as `holding` does. On Linux it saves starting a second Python."""
    import subprocess

    if sys.platform != "linux":  # macOS's libraries do not survive a fork
        return subprocess.Popen([*holding(lock_file), *arguments], **options)
    parent = os.getpid()

    def lock_in_child() -> None:
        # The other threads are gone, with whatever they had locked. So only system calls are safe.
        fcntl.lockf(descriptor, fcntl.LOCK_SH)
        if os.getppid() != parent:
            os._exit(1)

    with _LOCK_FILE_OPEN:
        descriptor = os.open(lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            return subprocess.Popen(
                arguments, pass_fds=[descriptor], preexec_fn=lock_in_child, **options
            )
        finally:
            os.close(descriptor)


def is_held(lock_file: Path) -> bool:
    """Whether a program that was started with `holding` or `start_holding` has the lock."""
    with _LOCK_FILE_OPEN, lock_file.open("r+b") as stream:
        try:
            fcntl.lockf(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def interrupt(process: Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)


def end_group(process: Popen[bytes], *, force: bool = False) -> None:
    """Signal a `DETACHED` process, and all that it started, to end."""
    _signal_group(process, signal.SIGKILL if force else signal.SIGTERM)


def group_lives(process: Popen[bytes]) -> bool:
    return _signal_group(process, 0)


def _signal_group(process: Popen[bytes], number: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
        return True
    return False


def pipe_selector() -> selectors.BaseSelector:
    return selectors.DefaultSelector()


def become(program: Path, arguments: list[str]) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(program, [str(program), *arguments])


def wait_for_signal() -> None:
    signal.pause()


def discard_typed_input() -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def set_mode(descriptor: int, mode: int) -> None:
    os.fchmod(descriptor, mode)


def set_owner(descriptor: int, like: os.stat_result) -> None:
    os.fchown(descriptor, like.st_uid, like.st_gid)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def start_syncing(descriptor: int, offset: int, size: int) -> None:
    """Send what was just written to the disk without waiting, to shorten a later `fsync`."""
    if sys.platform == "linux":  # where this advice writes changed pages out, and drops none
        with suppress(OSError):
            os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_DONTNEED)


def reserve(descriptor: int, size: int) -> None:
    """Preallocate disk space for appending, if possible. The file's length stays as it is."""
    if sys.platform == "linux":
        import ctypes

        libc, keep_size = ctypes.CDLL(None, use_errno=True), 1
        allocate = getattr(libc, "fallocate64", None) or libc.fallocate
        span = map(ctypes.c_int64, (os.fstat(descriptor).st_size, size))
        full = (errno.ENOSPC, errno.EDQUOT)
        if allocate(descriptor, keep_size, *span) and (number := ctypes.get_errno()) in full:
            raise OSError(number, os.strerror(number))


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read at an offset. Several threads may share the descriptor."""
    return os.pread(descriptor, size, offset)


def user_id() -> int:
    return os.getuid()


def account_home() -> Path:
    """Return the account's home directory, ignoring HOME. With no entry, raise KeyError."""
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def memory_size() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
