import sys
import threading
import types

from agent_magics.api import warm_up


def test_no_cell_runs_beside_the_warm_up(cell, monkeypatch):
    has_begun, warming = threading.Event(), warm_up._WarmUp()

    def load_until_called_off():
        has_begun.set()
        module.is_whole = warming._called_off.wait(30)

    module = types.SimpleNamespace(warm_up_module=load_until_called_off, is_whole=False, __spec__=None)
    monkeypatch.setitem(sys.modules, "slow", module)
    monkeypatch.setattr(warming, "_left", ["slow"])
    monkeypatch.setattr(warm_up, "_warm_up", warming)
    cell("import slow\n%agent a")
    assert has_begun.wait(30)
    cell("assert slow.is_whole")
