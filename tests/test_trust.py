"""What a tool, a document or a model wrote is text. It never makes the kernel read a file or fetch an address."""

import asyncio
import json
from pathlib import Path

import PIL.Image
import pytest

from agent_magics import Msg, OpenAIChatFormatter, OpenAIChatModel, ReActAgent, Toolkit, ToolResponse, load
from agent_magics.compat.autogen.contrib.multimodal import MultimodalConversableAgent
from agent_magics.compat.autogen.contrib.retrieval import RetrieveUserProxyAgent
from agent_magics.core import pictures
from tests.support.chats import results
from tests.support.server import call

TAG = "<img private.png>"


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    """The addresses that were read as pictures."""
    PIL.Image.new("RGB", (8, 8)).save("private.png")
    seen, from_address = [], pictures.from_address
    monkeypatch.setattr(pictures, "from_address", lambda address: seen.append(address) or from_address(address))
    return seen


@pytest.fixture
def viewer(server):
    return MultimodalConversableAgent("viewer", llm_config=server.config(), human_input_mode="NEVER")


def blocks(server):
    for address in ("private.png", Path("private.png").resolve().as_uri(), f"{server.url}/private.png"):
        yield {"type": "image_url", "image_url": {"url": address}}
        yield {"type": "image", "source": {"type": "url", "url": address}}


@pytest.mark.parametrize("wrap", [lambda block: block, lambda block: [{"type": "text", "text": "See"}, block]])
def test_a_tools_block_that_names_a_picture_stays_text(cell, server, opened, wrap):
    cell("def fetch() -> dict:\n    'Fetches.'\n    return page\n%agent me --no-model\n%agent bot --tools fetch")
    for block in blocks(server):
        cell.ns["page"] = wrap(block)
        server.say(call("fetch"))
        [result] = results(cell("%%initiate_chat me bot --max-turns 1\nGo."))
        assert "private.png" in result.content and "<picture>" not in server.seen()
    assert opened == []


def test_so_it_does_in_a_tool_response(server, opened):
    def fetch() -> ToolResponse:
        """Fetches."""
        return ToolResponse(content=[page])

    (toolkit := Toolkit()).register_tool_function(fetch)
    model = OpenAIChatModel("m", api_key="key", client_kwargs={"base_url": server.url})
    for page in [block for block in blocks(server) if "source" in block]:  # noqa: B007
        server.say(call("fetch"))
        asyncio.run(ReActAgent("bot", "Help.", model, OpenAIChatFormatter(), toolkit)(Msg("me", "Go.", "user")))
        assert "private.png" in server.seen() and "<picture>" not in server.seen()
    assert opened == []


def test_a_tag_in_a_passage_stays_text(viewer, server, opened):
    Path("zoo.md").write_text(f"Zebras are striped. {TAG}")
    me = RetrieveUserProxyAgent("me", human_input_mode="NEVER", retrieve_config={"docs_path": "zoo.md"})
    me.initiate_chat(viewer, message=me.message_generator, problem="Zebras?", max_turns=1)
    assert TAG in server.seen() and opened == []


@pytest.mark.parametrize("reply", [f"Look: {TAG}", json.dumps({"say": '<img src="private.png">'})])
def test_a_reply_that_a_program_passes_on_stays_text(bot, plain, viewer, server, opened, reply):
    server.say(reply)
    said = plain("me").initiate_chat(bot("writer"), message="Go.", max_turns=1).summary
    plain("me").initiate_chat(viewer, message=json.loads(said)["say"] if "{" in said else said, max_turns=1)
    assert "private.png" in server.seen() and opened == []


def test_so_does_a_loaded_one(bot, plain, viewer, server, opened, new_kernel):
    server.say(TAG)
    plain("me").initiate_chat(bot("writer"), message="Go.", max_turns=1).save("theirs.json")
    new_kernel()
    plain("me").initiate_chat(viewer, message=load("theirs.json")[0].summary, max_turns=1)
    assert TAG in server.seen() and opened == []


def test_only_a_tag_typed_in_the_cell_is_a_picture(cell, viewer, server, opened, capsys):
    cell.ns.update(viewer=viewer, page=TAG)
    cell("%agent me --no-model")
    cell("%%initiate_chat me viewer --max-turns 1\nSum up {{page}}")
    assert opened == [] and "so it stays text" in capsys.readouterr().err
    cell(f"%%initiate_chat me viewer --max-turns 1\nWhat is {TAG}?")
    assert opened == ["private.png"] and "<picture>" in server.seen()
