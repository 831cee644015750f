import pytest

from tests.support.chats import results
from tests.support.server import call


@pytest.fixture
def search(cell, server):
    def run(query, docs="shelf"):
        cell(f"%agent me --no-model\n%agent bot --docs {docs}")
        server.script.clear()
        server.say(call("search_docs", query=query))
        return results(cell("%%initiate_chat me bot --max-turns 1\nGo."))[0]

    return run
