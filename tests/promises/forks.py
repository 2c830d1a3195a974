"""Many commands, each in a process of its own, for the price of importing dunnage once."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from importlib import import_module

from tests.bed.cli import CHECKOUT, Done
from tests.bed.warm.thrift import ThriftyPopen

_WARM = (
    *("cli.terminal", "cli.views.plan", "cli.views.result", "cli.config", "cli.commands.status"),
    *("verbs.deploy", "packager.create", "verbs.rollback"),
    *("kinds.terraform.kind", "kinds.terraform.verbs", "kinds.terraform.pack.pack"),
)


class Forks:
    def __init__(self, server):
        self._server, self.ended = server, 0
        """How many of those that were started together have ended."""

    def __call__(self, *arguments, code=0):
        [done] = self.at_once([arguments])
        assert done.code == code, f"exit {done.code}, not {code}:\n{done.text}"
        return done

    def json(self, *arguments, code=0):
        return self(*arguments, "--json", code=code).json

    def at_once(self, commands, *, beside=()):
        """They start at one moment. `beside` runs again and again until they have all ended.

        Its results follow theirs.
        """
        print(json.dumps([commands, beside], default=str), file=self._server.stdin, flush=True)
        while isinstance(answer := json.loads(self._server.stdout.readline()), int):
            self.ended = answer
        results, self.ended = [Done(*each) for each in answer], 0
        for done in results:
            assert "Traceback (most" not in done.text, done.text
        return results


@contextmanager
def forks(cli):
    """They run where `cli` does."""
    start = f"import sys; sys.path.append({str(CHECKOUT)!r}); import {__name__} as it; it.serve()"
    with cli.spawn(sys.executable, "-c", start, stdin=subprocess.PIPE, stderr=None) as server:
        yield Forks(server)


def serve():
    from dunnage.frozen import Frozen

    subprocess.Popen = ThriftyPopen
    for name in _WARM:
        import_module(f"dunnage.{name}")
    models = [Frozen]
    for model in models:
        models += model.__subclasses__()
        model.model_rebuild(raise_errors=False)
    gc.freeze()
    for line in sys.stdin:
        commands, beside = json.loads(line)
        gate, opener = os.pipe()
        children = [_Child(each, gate, opener) for each in commands]
        os.close(opener)
        others = []
        while (ended := sum(child.has_ended() for child in children)) < len(children):
            print(ended, flush=True)
            if beside:
                others.append(_Child(beside, gate).result())
            time.sleep(0.01)
        os.close(gate)
        print(json.dumps([child.result() for child in children] + others), flush=True)


class _Child:
    def __init__(self, arguments, gate, opener=None):
        self._files, self._code = [tempfile.TemporaryFile("w+") for _ in range(2)], None  # noqa: SIM115
        if pid := os.fork():
            self._pid = pid
            return
        code = 1
        try:
            from dunnage.cli import main

            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number, file in enumerate(self._files, 1):
                os.dup2(file.fileno(), number)
            if opener is not None:
                os.close(opener)
            os.read(gate, 1)
            code = main(arguments)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    def has_ended(self, how=os.WNOHANG):
        if self._code is None and (ended := os.waitpid(self._pid, how))[0]:
            self._code = os.waitstatus_to_exitcode(ended[1])
        return self._code is not None

    def result(self):
        self.has_ended(0)
        texts = []
        for file in self._files:
            with file:
                file.seek(0)
                texts.append(file.read())
        return [self._code, *texts]
