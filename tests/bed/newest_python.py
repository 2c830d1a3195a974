"""Makes a virtual environment of the newest Python: `python -m tests.bed.newest_python DIR`."""

import subprocess
import sys

from tests.bed import programs


def main(folder):
    if programs.main([programs.NEWEST_PYTHON]):
        return 1
    python = programs.Programs().beside(programs.NEWEST_PYTHON) / "python"
    return subprocess.run([python, "-m", "venv", "--clear", folder], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
