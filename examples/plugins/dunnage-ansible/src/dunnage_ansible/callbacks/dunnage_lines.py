"""Loaded by Ansible, in its own process: prints each result as one line of JSON."""

import json

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "dunnage_lines"

    def _report(self, state, result):
        # Ansible has already emptied the result of a task with no_log.
        found = result.result
        failed = [each for each in found.get("results", ()) if isinstance(each, dict)]
        said = [found, *(each for each in failed if each.get("failed"))]
        line = {
            "state": state,
            "host": result.host.get_name(),
            "task": result.task.get_name(),
            "module": result.task.action,
            "message": "\n".join(str(e[k]) for e in said for k in ("msg", "stderr") if e.get(k)),
        }
        self._display.display(json.dumps({"dunnage": line}))

    def v2_runner_on_ok(self, result):
        self._report("changed" if result.is_changed() else "ok", result)

    def v2_runner_on_skipped(self, result):
        self._report("skipped", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._report("ignored" if ignore_errors else "failed", result)

    def v2_runner_on_unreachable(self, result):
        self._report("failed", result)
