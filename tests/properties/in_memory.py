"""The cluster's store over Secrets in memory, so that thousands of histories take seconds.

tests/state runs the same store against a real API server.
"""

import copy
from itertools import count

from dunnage.cluster.target import ClusterTarget
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.state.stores.kubernetes_api import PREFIX, tag_of
from dunnage.state.stores.retry import Raced


class Killed(BaseException):
    pass


class Secrets:
    reached = False

    def __init__(self):
        self.held, self.reads, self._numbers = {}, 0, count(1)
        self.changes_left = None
        """If set, the writer dies when it has made this many more."""

    def get(self, name, *, data=True):
        self.reads += 1
        return copy.deepcopy(self.held.get(name))

    def metadata(self, selector):
        wanted = dict(each.split("=") for each in selector.split(",")).items()
        return [each for each in self.held.values() if wanted <= each["metadata"]["labels"].items()]

    def write(self, name, tag, labels, notes, **fields):
        old = self.held.get(name)
        self._change(tag == (old and tag_of(old)))
        number = next(self._numbers)
        metadata = {
            "name": name,
            "uid": old["metadata"]["uid"] if old else number,
            "resourceVersion": number,
            "labels": {PREFIX + key: text for key, text in labels.items()},
            "annotations": {PREFIX + key: text for key, text in notes.items()},
        }
        self.held[name] = {"metadata": metadata, **fields}
        return self.held[name]

    def delete(self, name, tag=None):
        if name in self.held:
            self._change(tag in (None, tag_of(self.held[name])))
            del self.held[name]

    def parts(self, part):
        return self.metadata(f"{PREFIX}part={part}")

    def _change(self, allowed):
        if self.changes_left == 0:
            raise Killed
        if self.changes_left:
            self.changes_left -= 1
        if not allowed:
            raise Raced("a Secret")

    def store(self):
        """As a new process would open it."""
        target = ClusterTarget(kubeconfig=("none",), context="", server="", identity="memory")
        store = ClusterStore(target, "team")
        store._secrets = self
        return store
