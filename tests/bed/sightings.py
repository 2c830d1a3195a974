"""Collecting all that a run shows or leaves, and searching it for a text."""

import base64
import gzip
import io
import os
import subprocess
import tarfile
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

try:
    from compression import zstd
except ImportError:
    from backports import zstd

_PROGRAM_SIZE = 5 << 20


def forms_of(word):
    """Letters and digits look the same in JSON, HTML and URLs. Base64 has three alignments."""
    raw = word.encode()
    return [raw, *(base64.b64encode(b"x" * lead + raw)[4:-4] for lead in range(3))]


class Sightings:
    def __init__(self):
        self._seen = defaultdict(set)

    def add(self, place, data):
        self._seen[place].add(data.encode() if isinstance(data, str) else data)

    def add_files(self, place, files):
        for file in filter(Path.is_file, files):
            self.add(place, file.read_bytes())

    def add_archive(self, path):
        with zstd.open(path) as stream:
            self._add_tar(stream)

    def of(self, word):
        """Each place that has it, with a little of what stands around it."""
        return {
            place: data[max(at - 200, 0) : at + 100]
            for place, all_data in self._seen.items()
            for data in all_data
            for form in forms_of(word)
            if (at := data.find(form)) >= 0
        }

    @property
    def places(self):
        return set(self._seen)

    def sample_processes(self):
        waiting = [str(os.getpid())]
        while waiting:
            process = Path("/proc", waiting.pop())
            with suppress(OSError):  # it has ended
                self.add("processes", (process / "cmdline").read_bytes())
                for thread in (process / "task").iterdir():
                    with suppress(OSError):
                        waiting += (thread / "children").read_text().split()

    @contextmanager
    def watching_processes(self, monkeypatch):
        """A sample may miss a short process, so each that this one starts is noted too."""
        start, ended = subprocess.Popen.__init__, threading.Event()

        def noting(process, arguments, *rest, **keys):
            self.add("processes", " ".join(map(str, arguments)))
            start(process, arguments, *rest, **keys)

        def sample():
            while not ended.wait(0.1):
                self.sample_processes()

        monkeypatch.setattr(subprocess.Popen, "__init__", noting)
        (sampler := threading.Thread(target=sample)).start()
        try:
            yield
        finally:
            ended.set()
            sampler.join()

    def _add_tar(self, stream):
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for entry in tar:
                self.add("archive", entry.name)
                if entry.isfile() and entry.size < _PROGRAM_SIZE:
                    data = tar.extractfile(entry).read()
                    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
                    self.add("archive", data)
                    if entry.name.endswith(".tar"):
                        self._add_tar(io.BytesIO(data))
