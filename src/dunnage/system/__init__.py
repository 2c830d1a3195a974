"""What differs between POSIX and Windows. Both modules offer the same names."""

import sys

if sys.platform == "win32":
    from dunnage.system import windows as native
else:
    from dunnage.system import posix as native

__all__ = ["native"]
