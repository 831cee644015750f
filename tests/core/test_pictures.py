"""Pictures in messages, from figures, files, code and tools, on all three wires."""

import asyncio
import base64
import io
import json
import re
from pathlib import Path

import PIL.Image
import PIL.PngImagePlugin
import pytest

from agent_magics import (
    ConversableAgent,
    Msg,
    OpenAIChatFormatter,
    OpenAIChatModel,
    ReActAgent,
    UsageError,
    configure,
    load,
    replay,
)
from agent_magics.core import limits
from tests.support.chats import python, said
from tests.support.server import Server, call, error
from tests.support.wire_servers import AnthropicServer, ResponsesServer

AGENTS = """
import PIL.Image
from matplotlib.figure import Figure
fig = Figure(); fig.subplots().bar(["a", "b"], [1, 2])
image = PIL.Image.new("RGB", (40, 20), "red")
%agent me --no-model --code
%agent bot
"""
TALK = "%%initiate_chat me bot --max-turns 1"
RED = PIL.Image.new("RGB", (40, 20), "red")


def sent(server, index=-1):
    """The pictures of a request, in the form of any wire."""
    found = re.findall(r'(?:;base64,|"data": ")([\w+/]+=*)', json.dumps(server.requests[index]))
    return [PIL.Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def test_figures_and_images_go_in_at_their_place(cell, server):
    cell(AGENTS)
    chat = cell(f"{TALK}\nIs {{{{fig}}}} like {{{{image}}}}?")
    assert server.seen() == "Is <picture> like <picture>?" and sent(server)[1].getpixel((0, 0)) == (255, 0, 0)
    assert [block["type"] for block in chat.chat_history[0]["content"]] == ["text", "image_url"] * 2 + ["text"]
    assert all(chat.save(f"chat.{kind}").read_text().count("data:image/png") == 2 for kind in ("md", "html"))


@pytest.mark.parametrize(
    ("kind", "wire"), [(Server, "chat"), (ResponsesServer, "responses"), (AnthropicServer, "anthropic")]
)
def test_on_every_wire_from_a_message_and_from_a_tool(plain, kind, wire):
    def camera():
        return {"where": "garden", "photo": PIL.Image.new("RGB", (8, 8), "blue")}

    with kind() as server:
        server.say(call("camera"), "Red, then blue.")
        bot = ConversableAgent("bot", llm_config=server.config(wire=wire), tools=[camera], human_input_mode="NEVER")
        assert said(plain("me").initiate_chat(bot, message=["See:", RED], max_turns=1))[-1] == "Red, then blue."
    assert [picture.size for picture in sent(server)] == [(40, 20), (8, 8)] and "garden" in str(server.requests[-1])
    block = {"chat": '"type": "image_url"', "responses": '"type": "input_image"', "anthropic": '"type": "base64"'}[wire]
    assert json.dumps(server.requests[-1]).count(block) == 2


def test_attached_files(cell, server):
    cell(AGENTS)
    turned = PIL.Image.Exif()
    turned[0x0112], turned[0x010F] = 6, "Maker"
    PIL.Image.new("RGB", (4000, 3000)).save("photo.JPG", exif=turned)
    PIL.Image.new("RGBA", (5, 5)).save("clear.png")
    Path("notes.txt").write_text("Buy {{milk}}.")
    cell(f"{TALK} --attach photo.JPG,clear.png,notes.txt\nLook.")
    photo, clear = sent(server)
    assert photo.size == (1176, limits.PICTURE_PIXELS) and not photo.getexif() and clear.getpixel((0, 0)) == (255,) * 3
    assert server.seen().endswith("The file notes.txt:\nBuy {{milk}}.")
    Path("fake.png").write_text("no")
    Path("long.txt").write_text("word " * limits.INSERTED_CHARS)
    for name, problem in [("fake.png", "is damaged"), ("gone.png", "no file"), ("long.txt", "--docs")]:
        with pytest.raises(UsageError, match=problem):
            cell(f"{TALK} --attach {name}\nLook.")


def test_a_place_noted_in_a_png_is_not_sent(cell, server):
    cell(AGENTS)
    notes = PIL.PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<exif:GPSLatitude>59,54N</exif:GPSLatitude>")
    PIL.Image.new("RGB", (5, 5)).save("home.png", pnginfo=notes)
    chat = cell(f"{TALK} --attach home.png\nLook.")
    assert b"GPS" in Path("home.png").read_bytes() and b"GPS" not in chat.messages[0].pictures[0].data


def test_a_picture_is_stored_once(cell):
    cell(AGENTS)
    chat = cell("%%initiate_chat me bot --max-turns 3\n{{fig}} {{fig}}")
    assert chat.save("chat.json").read_text().count(chat.messages[0].pictures[0].in_base64) == 1
    assert load("chat.json")[0].messages == chat.messages


@pytest.mark.parametrize(("option", "count"), [("--see", 1), ("", 0)])
def test_only_an_agent_that_sees_is_sent_its_figures(cell, server, option, count):
    cell(f"{AGENTS}%agent bot {option}")
    server.say(python("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"))
    cell("%%initiate_chat me bot --max-turns 2\nDraw.")
    assert len(sent(server)) == count


@pytest.mark.parametrize("model", ["gpt-3.5-turbo", "refuser"])
def test_a_model_that_cant_see_gets_a_line_and_the_person_a_note(cell, server, capsys, model):
    cell(f"{AGENTS}%agent bot --model {model}")
    server.say(*[error(400, "This model does not support image input.")] * (model == "refuser"))
    assert cell(f"{TALK}\nSee {{{{image}}}}").stop_reason == "max_turns"
    assert "you can't see pictures" in server.seen() and not sent(server)
    assert f"{model} can't see pictures" in capsys.readouterr().err


def test_the_cache_and_a_replay_tell_pictures_apart(cell, server, capsys):
    configure(cache="cache")
    cell(AGENTS)
    cell(talk := f"{TALK}\n{{{{fig}}}}").save("chat.json")
    assert cell(talk).messages[1].cached
    replay("chat.json")
    cell("fig.set_dpi(50)")
    assert cell(talk).messages[1].replayed
    cell("fig.axes[0].patches[0].set_height(5)")
    assert cell(talk).messages[1].origin == "live" and "a picture that bot sees differs" in capsys.readouterr().err


def test_autogens_and_agentscopes_own_forms(bot, server):
    RED.save("red.png")
    data = base64.b64encode(Path("red.png").read_bytes()).decode()
    block = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    bot("bot").generate_reply([{"role": "user", "content": [{"type": "text", "text": "See"}, block]}])
    sources = [{"type": "url", "url": "red.png"}, {"type": "base64", "media_type": "image/png", "data": data}]
    model = OpenAIChatModel("m", api_key="key", client_kwargs={"base_url": server.url})
    agent = ReActAgent("bot", "Look.", model, OpenAIChatFormatter())
    asyncio.run(agent(Msg("me", [{"type": "image", "source": source} for source in sources], "user")))
    assert (len(sent(server, 0)), len(sent(server, 1))) == (1, 2)


def test_like_figures_a_lone_picture_in_a_hub_and_text_that_looks_like_a_mark(cell, server):
    cell(f"{AGENTS}wide = Figure((9, 2)); wide.subplots().bar(['a', 'b'], [1, 2])\n%agent cy")
    cell(f"{TALK}\n\ufffc pay 40 \ufffc {{{{fig}}}} {{{{wide}}}}")
    assert len({picture.size for picture in sent(server)}) == 2 and "pay 40" in server.seen()
    cell("%%msghub bot cy\n{{image}}")
    assert len(sent(server)) == 1
