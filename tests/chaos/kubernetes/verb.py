"""Runs one of dunnage's verbs, and prints its process id, each plan, and how it ended, as JSON."""

import json
import os
import sys

import dunnage
from dunnage.process.stop import Stop


def say(**fields):
    print(json.dumps(fields), flush=True)


verb, arguments, options = json.loads(sys.argv[1])
if options.get("confirm"):
    options["show"] = lambda plan: say(plan=plan.model_dump(mode="json"))
say(pid=os.getpid())
stop = Stop()
try:
    with stop.on_signals():
        result = getattr(dunnage, verb)(*arguments, stop=stop, **options)
except dunnage.DunnageError as error:
    say(error="\n".join(f"{p.summary}\n{p.detail}\n{p.remedy}" for p in error.problems))
else:
    results = result if isinstance(result, list) else [result]
    say(results=[each.model_dump(mode="json") for each in results])
