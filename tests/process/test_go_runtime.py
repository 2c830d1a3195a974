from dunnage.host import Capacity
from dunnage.process.go_runtime import go_settings

ROOMY, TIGHT = Capacity(2, 16 << 30), Capacity(2, 4 << 30)


def test_only_spare_memory_is_traded_for_speed(monkeypatch):
    assert go_settings({}, ROOMY) == {"GOGC": "400", "GOMEMLIMIT": str(2 << 30)}
    assert go_settings({}, TIGHT) == {}
    assert go_settings({"GOGC": "50", "HOME": "/"}, ROOMY) == {"GOGC": "50"}
    monkeypatch.setenv("DUNNAGE_GRACE_SECONDS", "30")
    assert go_settings({}, ROOMY) == {}
