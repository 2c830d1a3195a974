from types import SimpleNamespace

import pytest

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run import plan_time_files
from dunnage.kinds.terraform.run.plan_json import PlanFile


def test_an_archive_outside_the_workspace_is_put_back_or_else_checked(tmp_path, monkeypatch):
    workspace = SimpleNamespace(folder=tmp_path / "workspace", levels=("_",))
    (archive := tmp_path / "lambda.zip").write_text("planned")
    data = {"mode": "data", "type": "archive_file", "values": {"output_path": str(archive)}}
    values = {"root_module": {"child_modules": [{"resources": [data]}]}}
    assert PlanFile({"prior_state": {"values": values}}).archive_paths() == [str(archive)]

    products, _ = plan_time_files.collect_products([archive], workspace)
    archive.write_text("another")
    plan_time_files.restore_products(products, workspace)
    assert archive.read_text() == "planned"

    monkeypatch.setattr(plan_time_files, "_LARGEST_CARRIED", 1)
    products, large = plan_time_files.collect_products([archive], workspace)
    assert not products
    plan_time_files.check_large_products(large, workspace)
    archive.write_text("another")
    with pytest.raises(DunnageError, match="the saved plan is stale"):
        plan_time_files.check_large_products(large, workspace)
