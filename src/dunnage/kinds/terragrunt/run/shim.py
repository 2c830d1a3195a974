"""What Terragrunt starts in place of the engine. It asks dunnage, and passes on the answer.

It is run as a script with no site packages, so it imports only the standard library.
"""

import json
import os
import signal
import socket
import sys


def main() -> int:
    # An interrupt is for dunnage to give to the engine, exactly once.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    address, *arguments = sys.argv[1:]
    call = {"arguments": arguments, "folder": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            connection.sendall(json.dumps(call).encode())
            connection.shutdown(socket.SHUT_WR)
            answer = json.load(connection.makefile("rb"))
    except (OSError, ValueError):
        sys.stderr.write("dunnage has gone\n")
        return 1
    if answer["program"]:
        for number in (signal.SIGINT, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        os.execv(answer["program"], [answer["program"], *arguments])
    code: int = answer["code"]
    (sys.stderr if code else sys.stdout).buffer.write(answer["text"].encode(errors="replace"))
    return code


if __name__ == "__main__":
    sys.exit(main())
