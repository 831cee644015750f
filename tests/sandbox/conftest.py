import os
import threading

import pytest

from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.executor import Executor, Rules
from agent_magics.sandbox.selftest import isolation
from agent_magics.sandbox.sharing import SharedValue
from agent_magics.sandbox.workdir import WorkDir

LAYERS = {
    "A": ("A", 99),
    "A-on-an-older-kernel": ("A", 1),
    "B": ("B", 99),
    "B-on-an-older-kernel": ("B", 2),
    "C": ("C", 99),
}


class Box:
    def __init__(self, layer, landlock_abi=99, folder=None):
        self.layer, self.landlock_abi = layer, landlock_abi
        self.executor = Executor(WorkDir(folder))
        self.path = self.executor.work_dir.path
        self.cancelled = threading.Event()
        self.shared = {}

    def share(self, variables):
        self.shared = {name: SharedValue(name, value) for name, value in variables.items()}

    def run(self, *codes, language="python", **rules):
        rules = Rules(self.layer, landlock_abi=self.landlock_abi, **rules)
        return self.executor.run([CodeBlock(code, language) for code in codes], rules, self.cancelled, self.shared)


@pytest.fixture(params=LAYERS)
def box(request):
    layer, landlock_abi = LAYERS[request.param]
    if layer == "C" and os.geteuid() != 0:
        pytest.skip("Layer C is for root")
    if not isolation(layer).layer:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(isolation(layer).why_not)
    return Box(layer, landlock_abi)


@pytest.fixture
def open_box():
    return Box("off")


@pytest.fixture
def best_box():
    return Box(isolation().layer or pytest.skip(isolation().why_not))
