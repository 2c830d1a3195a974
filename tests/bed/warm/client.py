"""Hands its place in the world to a server's fork, and ends as that does. It imports little."""

import _socket
import marshal
import os
import sys

address, *arguments = sys.argv[1:]
handed = [0, 1, 2, os.open(".", os.O_PATH), os.open("/proc/self/ns/net", os.O_RDONLY)]
rights = b"".join(each.to_bytes(4, sys.byteorder) for each in handed)
request = marshal.dumps((arguments, dict(os.environb), os.umask(0)))

server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
server.connect(address)
server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
code = int(server.recv(16))
if code < 0:
    import signal

    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
    os.kill(os.getpid(), -code)
os._exit(code)
