import pytest

from tests.support.chats import results
from tests.support.mcp_configs import TALK


@pytest.fixture
def use(cell, server):
    """Gives the results of some calls."""

    def run(options, *calls):
        cell(f"%agent me --no-model\n%agent bot {options}")
        server.say(*calls)
        return results(cell(TALK))

    return run
