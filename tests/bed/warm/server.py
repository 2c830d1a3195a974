"""Imports a package once, and forks for each client. It never calls what it has imported."""

import atexit
import ctypes
import gc
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_SYS_PIDFD_OPEN = 434  # on every processor
_IMPORTED_LATE = (
    *("botocore.config", "botocore.session", "cryptography.x509", "httpx", "jinja2", "jsonschema"),
    *("rattler", "rich.console", "rich.live", "ruamel.yaml", "websocket"),
)
_AWS_SERVICES = ("ec2", "iam", "s3", "s3control", "sts")


def _import_dunnage():
    from dunnage.cli.startup import delay_garbage_collection

    subprocess.Popen = runpy.run_path(Path(__file__).with_name("thrift.py"))["ThriftyPopen"]
    delay_garbage_collection()
    found = pkgutil.walk_packages(import_module("dunnage").__path__, "dunnage.", lambda _: None)
    own = [each.name for each in found if not each.name.startswith(_NOT_OF_A_COMMAND)]
    for name in (*own, *_IMPORTED_LATE):
        with suppress(Exception):  # the command that needs it fails, and says why
            import_module(name)
    models = import_module("pydantic").BaseModel.__subclasses__()
    for model in models:
        models += model.__subclasses__()
        with suppress(Exception):
            model.model_rebuild()


def _import_moto():
    for name in ("boto3", "moto.server", *(f"moto.{each}.urls" for each in _AWS_SERVICES)):
        import_module(name)


_NOT_OF_A_COMMAND = ("dunnage.__main__", "dunnage.plugin.", "dunnage.system.windows")
_IMPORTS = {"dunnage": _import_dunnage, "moto": _import_moto}


def _pidfd_open(pid):
    """conda-forge builds Python for kernels too old to have `os.pidfd_open`."""
    if (descriptor := ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_OPEN, pid, 0)) < 0:
        raise OSError(ctypes.get_errno(), "cannot watch the fork")
    return descriptor


def _serve(address):
    """Returns only in a fork, with its request."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    print("ready", flush=True)
    running = {}  # by client: its fork, and a descriptor that is readable when that has ended
    while True:
        ends = [end for _, end in running.values()]
        ready = select.select([0, listener, *running, *ends], [], [])[0]
        for client, (pid, end) in list(running.items()):
            if 0 in ready or client in ready or end in ready:
                os.kill(pid, signal.SIGKILL)  # which is nothing to one that has ended
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                with suppress(OSError), client:
                    client.send(str(code).encode())
                os.close(running.pop(client)[1])
        if 0 in ready:
            os._exit(0)
        if listener in ready:
            client = listener.accept()[0]
            request, handed, *_ = socket.recv_fds(client, 1 << 18, 5)
            if not request:
                client.close()
            elif pid := os.fork():
                running[client] = pid, _pidfd_open(pid)
                for each in handed:
                    os.close(each)
            else:
                for each in (listener, client, *running):
                    each.close()
                for _, end in running.values():
                    os.close(end)
                return handed, *marshal.loads(request)


def _move_in(handed, env, umask):
    *streams, folder, network = handed
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    elsewhere = not os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net"))  # noqa: PTH116
    if elsewhere and ctypes.CDLL(None, use_errno=True).setns(network, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the client's network")
    os.fchdir(folder)
    for each in handed:
        os.close(each)
    os.umask(umask)
    os.environb.clear()
    os.environb.update(env)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        buffering = 1 if name == "stderr" else -1
        new = os.fdopen(number, old.mode, buffering, old.encoding, old.errors, closefd=False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    import_module("tempfile").tempdir = None
    sys.path.insert(0, os.getcwd())  # noqa: PTH109


def _run(flag, program, *arguments):
    sys.argv = [flag, *arguments]
    try:
        if flag == "-m":
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            exec(program, {"__name__": "__main__"})
    except SystemExit as ended:
        if not isinstance(ended.code, str):
            return ended.code or 0
        print(ended.code, file=sys.stderr)
        return 1
    return 0


def main(package, address):
    gc.disable()
    _IMPORTS[package]()
    gc.freeze()
    gc.enable()
    handed, arguments, env, umask = _serve(address)
    _move_in(handed, env, umask)
    code = _run(*arguments)
    # As Python ends, but for taking apart each module, which would copy all the shared memory.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
