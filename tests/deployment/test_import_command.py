import json

from dunnage.cli.terminal import Terminal
from dunnage.protocol.changes import NodePlan
from dunnage.state.drift import Untracked


def test_the_import_command_in_json_leads_to_the_store(capsys):
    command = "dunnage exec demo net -- import a.b id"
    lost = Untracked(address="a.b", type="a", stage="finished", import_command=command)
    terminal = Terminal(as_json=True)
    terminal.access = {"--store": "/team store"}
    terminal.result(NodePlan(node="net", kind="terraform", untracked=(lost,)), list)
    [shown] = json.loads(capsys.readouterr().out)["untracked"]
    assert shown["importCommand"] == "dunnage exec demo net --store '/team store' -- import a.b id"
