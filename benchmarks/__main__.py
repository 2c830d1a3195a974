"""`make bench`: dunnage beside its peers and the plain tools. See docs/dev/benchmarks.md."""

import argparse
import compileall
import importlib
import os
import platform
import tempfile
from pathlib import Path

import dunnage
from benchmarks.measuring import Bench
from dunnage import disk

PARTS = (
    "archives",
    "roots",
    "cloud",
    "charts",
    "masking",
    "growth",
    "starting",
    "images",
    "objects",
)
_VERDICTS = {True: "met", False: "**short**", None: "not measured"}


def hardware():
    described = Path("/proc/cpuinfo").read_text().partition("model name")[2]
    processor = described.partition("\n")[0].strip("\t: ") or platform.machine()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {processor}, {memory:.0f} GiB, Python {platform.python_version()}"


def main():
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--zarf", type=Path, help="a Zarf binary to compare with")
    parser.add_argument("--trial", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--long", action="store_true", help="also deploy 1,000 roots")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    zarf = options.zarf and options.zarf.resolve()

    compileall.compile_dir(Path(dunnage.__file__).parent, quiet=1)  # as an install does
    print(f"{hardware()}; medians of {options.rounds}\n")
    print("| Work | dunnage | Against | Result | Target | |\n|---|---|---|---|---|---|")
    for name in options.parts or PARTS:
        folder = Path(tempfile.mkdtemp(prefix="bench-"))
        bench = Bench(folder, options.rounds, zarf, options.trial, options.long)
        try:
            for row in importlib.import_module(f"benchmarks.{name}").measure(bench):
                cells = (row.work, row.ours, row.against, row.result, row.target)
                escaped = [cell.replace("|", r"\|") for cell in cells]
                print(f"| {' | '.join(escaped)} | {_VERDICTS[row.met]} |", flush=True)
        finally:
            disk.remove_tree(folder)


if __name__ == "__main__":
    main()
