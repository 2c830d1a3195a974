import ast
from pathlib import Path

from dunnage import system


def offered(module):
    """Read and not imported, since each module loads only on its own platform."""
    found = {}
    for node in ast.parse(Path(system.__file__).with_name(module).read_text()).body:
        if isinstance(node, ast.FunctionDef):
            found[node.name] = ast.unparse(node.args).replace("subprocess.", "")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            found[ast.unparse(target)] = None
    return {name: arguments for name, arguments in found.items() if name[0].isalpha()}


def test_windows_has_all_that_posix_has():
    assert offered("windows.py") == offered("posix.py")
