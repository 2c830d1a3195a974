"""The scripts in a kit's `bin/`. They find the kit from where they stand, so it can be moved."""

from __future__ import annotations

import shlex
from importlib.metadata import EntryPoint

from dunnage.kit.runtime import PYTHON

# conda's OpenSSL looks for authorities where it was built, so it has to be told.
_LAUNCHER = """\
#!/bin/sh
self=$0
case $self in */*) ;; *) self=./$self ;; esac
while [ -h "$self" ]; do
    target=$(readlink "$self") || exit 1
    case $target in /*) self=$target ;; *) self=${self%/*}/$target ;; esac
done
kit=$(CDPATH= cd -P -- "${self%/*}/.." && pwd) || exit 1
case $kit in *:*) ;; *)
    case :$PATH: in *:"$kit/bin":*) ;; *) export PATH="${PATH:+$PATH:}$kit/bin" ;; esac
esac
if [ -z "$SSL_CERT_FILE$SSL_CERT_DIR" ]; then
    for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \\
        /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem "$kit/python/ssl/cacert.pem"; do
        if [ -s "$bundle" ]; then export SSL_CERT_FILE="$bundle"; break; fi
    done
fi
exec "$kit/python/@PYTHON@" -c @CODE@ "$@"
"""


def launcher(entry: EntryPoint) -> bytes:
    code = (
        f"import pkgutil, sys; sys.argv[0] = {entry.name!r}; "
        f"sys.exit(pkgutil.resolve_name('{entry.module}:{entry.attr}')())"
    )
    return _LAUNCHER.replace("@PYTHON@", PYTHON).replace("@CODE@", shlex.quote(code)).encode()
