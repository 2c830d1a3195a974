"""Settings that halve the CPU time of a short run of an engine, and change none of its results.

dunnage gives engines a closed environment, so these are added where a process is started. Commands
that start cold, and those in pods, run their engines with the defaults.
"""

import os
import subprocess

_GO_PROGRAMS = ("tofu", "terraform", "terragrunt", "helm", "kubectl")
SETTINGS = {
    "TF_DISABLE_PLUGIN_TLS": "1",  # or both ends make a P-521 key at each start of a provider
    "GOGC": "400",
    "GOMAXPROCS": "1",  # the other cores have tests of their own
}


class ThriftyPopen(subprocess.Popen):
    def __init__(self, args, *others, env=None, **options):
        if isinstance(args, list | tuple) and os.path.basename(args[0]) in _GO_PROGRAMS:  # noqa: PTH119
            env = {**SETTINGS, **(os.environ if env is None else env)}
        super().__init__(args, *others, env=env, **options)
