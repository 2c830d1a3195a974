"""Runs the trials that are named on its input. The suite starts it in a mount namespace."""

import json
import os
import signal
import sys
import traceback
from contextlib import closing
from pathlib import Path

from tests.chaos import linux
from tests.chaos.checks import Checks
from tests.chaos.machine import Machine
from tests.chaos.striking import StruckRun
from tests.chaos.trials import Trial


def carry_out(trial, machine):
    machine.set_up(trial)
    arguments, failure = machine.arguments(trial), None
    with closing(linux.Witness(machine.world)) as witness:
        run, checks = StruckRun(trial, machine, witness), Checks(trial, machine, witness)
        try:
            try:
                run.run(arguments)
                checks.no_process_is_left()
            finally:
                machine.disk.free()
                machine.s3.mend()
                machine.registry.mend()
            checks.ended_decently(run)
            checks.records_open()
            if run.code == 0:
                checks.converged()
            checks.run_again(arguments)
            checks.no_process_is_left()
            checks.converged()
            checks.no_lock_is_left()
        except AssertionError as error:
            failure = str(error)
        except Exception:
            failure = traceback.format_exc()
        finally:
            linux.end_orphans()
        story = f"$ dunnage {' '.join(arguments)}\n{run.output}{checks.output}"
        story += f"\nEngine commands: {' '.join(run.engines.values())}"
        story += "".join(f"\n{what} {file}" for what, file in witness.changes())
    return {"phase": run.phase, "failure": failure, "lost": len(checks.named), "story": story}


def main(folder, shared):
    # A shell's background job ignores these, and the commands would inherit that.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    linux.adopt_orphans()
    machine = Machine(Path(folder), json.loads(shared))
    for line in sys.stdin:
        before = sum(os.times()[:4])
        outcome = carry_out(Trial.named(line.strip()), machine)
        print(json.dumps(outcome | {"cpu": sum(os.times()[:4]) - before}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
