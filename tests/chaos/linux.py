"""What the trials need of the kernel: processes, a disk that can fill, and a watched folder."""

import ctypes
import errno
import os
import signal
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_CHILD_SUBREAPER, _MS_REMOUNT, _IN_CREATE, _IN_DELETE = 36, 32, 0x100, 0x200
_ROOMY = 1 << 30


def _checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def adopt_orphans():
    """Whatever a trial leaves running then becomes this process's own child."""
    _checked(_LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def children(pid):
    found = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (thread / "children").read_text().split())
    return found


def command_line(pid):
    """Empty once it has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    return []


def cpu_seconds(pid):
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid has it
    return 0


def living_orphans(sparing=None):
    def lives(pid):
        return os.waitpid(pid, os.WNOHANG)[0] == 0

    return [pid for pid in children(os.getpid()) if pid != sparing and lives(pid)]


def outlast_orphans(patience):
    """Wait for them. End those that have long done nothing, and return their command lines."""
    last, since = None, time.monotonic()
    while living_orphans() or children(os.getpid()):  # one that has just ended may leave others
        work = {pid: int(cpu_seconds(pid) * 10) for pid in children(os.getpid())}
        if work != last:
            last, since = work, time.monotonic()
        if time.monotonic() - since > patience:
            left = [" ".join(command_line(pid)) for pid in work]
            end_orphans()
            return left
        time.sleep(0.02)
    return []


def end_orphans():
    while found := children(os.getpid()):
        for pid in found:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


class Disk:
    """A tmpfs. Make one only in a mount namespace of your own."""

    def __init__(self, path):
        self.path, self._freed, self._hog = path, threading.Event(), None
        path.mkdir()
        self._mount(_ROOMY, 0)

    def _mount(self, size, flags):
        options = f"size={size},mode=700".encode()
        _checked(_LIBC.mount(b"tmpfs", bytes(self.path), b"tmpfs", flags, options))

    def fill(self):
        """Like a runaway log, it also takes whatever is freed later."""
        while True:
            status = os.statvfs(self.path)
            try:
                self._mount((status.f_blocks - status.f_bfree) * status.f_frsize, _MS_REMOUNT)
                break
            except OSError as error:
                if error.errno != errno.EINVAL:  # more has been written since
                    raise
        self._freed.clear()
        self._hog = threading.Thread(target=self._take_all)
        self._hog.start()

    def _take_all(self):
        with (self.path / "hog").open("wb", buffering=0) as hog:
            while not self._freed.wait(0.005):
                with suppress(OSError):
                    while hog.write(bytes(1 << 16)):
                        pass

    def free(self):
        if self._hog:
            self._freed.set()
            self._hog.join()
            self._hog = None
            (self.path / "hog").unlink()
            self._mount(_ROOMY, _MS_REMOUNT)


class Witness:
    """The kernel's account of each file that is made or deleted in a folder."""

    def __init__(self, folder):
        self._descriptor = _checked(_LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        _checked(_LIBC.inotify_add_watch(self._descriptor, bytes(folder), _IN_CREATE | _IN_DELETE))
        self._changes = []

    def changes(self):
        """So far: `made` or `deleted`, with the file's name."""
        with suppress(BlockingIOError):
            data = os.read(self._descriptor, 1 << 16)
            while data:
                _, mask, _, size = struct.unpack_from("iIII", data)
                name, data = data[16 : 16 + size].rstrip(b"\0").decode(), data[16 + size :]
                self._changes.append(("made" if mask & _IN_CREATE else "deleted", name))
        return self._changes

    def close(self):
        os.close(self._descriptor)
