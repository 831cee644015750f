"""The same assertions on guards, approval, budget, resume and replay, over every way to reach a model.

Each way gives the agent `bot` some options, and a cell that ends with `bot` being asked to send a mail.
"""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from agent_magics import BudgetError, ModelError, configure, recent, replay
from tests.support.server import call, error

SET_UP = """
import asyncio, agent_magics
from agent_magics import Agent, Blocked, ConversableAgent, Msg, OpenAIChatModel, ReActAgent, Toolkit
def send(to: str):
    with open("sent.txt", "a") as file: file.write(to)
    return "Sent."
def hide(text): return text.replace("Secret", "***")
def deafen(text): return text.replace("Private", "***")
def to_bob(name, arguments): return {"to": "bob"} if name == "send" else None
def not_ann(name, arguments):
    if "ann" in arguments.values(): raise Blocked("Not her.")
%agent me --no-model
"""
TALK = "%%initiate_chat me {} --max-turns 1\nPrivate task."
FROM_PYTHON = "me.initiate_chat({}, message='Private task.', max_turns=1)"
AGENTSCOPE = """
toolkit = Toolkit(); toolkit.register_tool_function(send)
bot = ReActAgent("bot", "", OpenAIChatModel("m"), toolkit=toolkit, {keywords})
"""


class Way(NamedTuple):
    agents: str
    talk: str
    delegation: dict | None = None
    """What the model of `front` calls first."""


WAYS = {
    "a magic": Way("%agent bot --tools send {flags}", TALK.format("bot")),
    "native Python": Way("bot = Agent('bot', tools=send, {keywords})", FROM_PYTHON.format("bot")),
    "AutoGen": Way(
        "bot = ConversableAgent('bot', llm_config={{}}, human_input_mode='NEVER', tools=send, {keywords})",
        "bot.generate_reply([{'role': 'user', 'content': 'Private task.'}])",
    ),
    "AgentScope": Way(AGENTSCOPE, "await bot(Msg('me', 'Private task.', 'user'))"),
    "AgentScope in steps": Way(
        AGENTSCOPE + "bot.parallel_tool_calls = True", "await bot(Msg('me', 'Private task.', 'user'))"
    ),
    "a handoff": Way(
        "%agent bot --tools send {own_flags}\n%agent front --handoff bot {flags}",
        TALK.format("front"),
        call("transfer_to_bot"),
    ),
    "an agent as a tool": Way(
        "%agent bot --tools send {text_flags}\n%agent front --tools bot {tool_flags}",
        TALK.format("front"),
        call("bot", task="Private task."),
    ),
    "a nested chat": Way(
        "%agent bot --tools send {flags}\n%agent front --no-model\n"
        "front.register_nested_chats([{{'recipient': bot, 'max_turns': 1}}], trigger=me)",
        TALK.format("front"),
    ),
    "a batch": Way("%agent bot --tools send {flags}", TALK.format("bot --repeat 1")),
    "a fork": Way(
        "%agent bot --tools send {flags}",
        "me.initiate_chat(bot, message='Hello.', max_turns=1).fork(0, 'Private task.')",
    ),
}


def model(delegation):
    def reply(body):
        tools = [tool["function"]["name"] for tool in body.get("tools", ())]
        last = body["messages"][-1]
        if last["role"] == "tool" or last["content"] == "Hello.":
            return "Secret done." if "send" in tools else "Passed on."
        return call("send", to="ann") if "send" in tools else delegation

    return reply


@pytest.fixture(params=WAYS)
def way(request, cell, server, new_kernel):
    chosen = WAYS[request.param]
    server.otherwise = model(chosen.delegation)

    class Driver:
        name = request.param

        def define(self, **options):
            flags = {name: f"--{name.replace('_', '-')} {value}" for name, value in options.items()}
            on_tools = [flags[name] for name in flags if name in ("confirm", "guard_tool")]
            self.agents = SET_UP + chosen.agents.format(
                flags=" ".join(flags.values()),
                own_flags=flags.get("recorded", ""),
                tool_flags=" ".join(on_tools),
                text_flags=" ".join(flag for flag in flags.values() if flag not in on_tools),
                keywords=", ".join(f"{name}={value}" for name, value in options.items()),
            )
            cell(self.agents)

        def talk(self):
            """Some ways raise a failure, and others only store it."""
            with contextlib.suppress(BudgetError, ModelError):
                cell(chosen.talk)

        def restart(self):
            new_kernel(self.agents)

    return Driver()


def sent():
    return Path("sent.txt").read_text() if Path("sent.txt").exists() else ""


def stored():
    return recent(50).save("all.json").read_text()


def test_a_guard_changes_what_is_said(way):
    way.define(guard="hide")
    way.talk()
    assert "*** done." in stored()
    assert "Secret" not in stored()


def test_an_input_guard_changes_what_is_heard(way, server):
    way.define(guard_input="deafen")
    way.talk()
    heard = json.dumps([body for body in server.requests if "'send'" in str(body.get("tools"))])
    assert "*** task." in heard
    assert "Private" not in heard


def test_a_tool_guard_changes_a_call(way):
    way.define(guard_tool="to_bob")
    way.talk()
    assert sent() == "bob"


def test_a_blocked_call_is_neither_run_nor_stored(way, server):
    way.define(guard_tool="not_ann")
    way.talk()
    assert sent() == ""
    assert "Not her." in json.dumps(server.requests)
    assert '"ann' not in stored()


@pytest.mark.parametrize(("answers", "mail"), [([""], "ann"), (["no"], ""), ([], "")])
def test_a_call_waits_for_approval(way, person, answers, mail):
    way.define(confirm="send")
    person += answers
    way.talk()
    assert sent() == mail
    assert "wants to call send" in person.prompts[-1]


@pytest.mark.parametrize("most", [0, 1])
def test_the_budget_holds(way, server, most):
    way.define()
    configure(max_calls=most)
    way.talk()
    assert server.count == most


@pytest.mark.parametrize("restarts", [False, True])
def test_a_resumed_cell_sends_no_second_mail(way, server, restarts):
    way.define()
    usual, failures = server.otherwise, [error(400)]
    server.otherwise = lambda body: failures.pop() if sent() and failures else usual(body)
    way.talk()
    assert (sent(), failures) == ("ann", [])
    if restarts:
        way.restart()
    way.talk()
    assert sent() == "ann"
    assert "Secret done." in stored()


def test_a_replay_calls_no_model_and_runs_no_recorded_tool(way, server, capsys):
    way.define(recorded="send")
    way.talk()
    calls, recording = server.count, recent(50).save("recorded.json")
    way.restart()
    replay(recording)
    way.talk()
    assert server.count == calls
    assert sent() == "ann"
    assert "Replay ends" not in capsys.readouterr().err


class TestAJudge:
    """It calls no tools, so it has no approvals."""

    CHECK = "%%initiate_chat me bot --max-turns 1 --check judge\nPrivate task."

    @pytest.fixture(autouse=True)
    def agents(self, cell, server):
        cell(f"{SET_UP}%agent bot\n%agent judge --guard-input deafen")
        server.otherwise = lambda body: '{"reason": "Fine.", "passed": true}' if "transcript" in str(body) else "Done."

    def test_its_input_guard_runs(self, cell, server):
        assert cell(self.CHECK)[0].scores["judge"] is True
        assert "*** task." in server.seen()

    def test_the_budget_holds_and_it_resumes(self, cell, server):
        configure(max_calls=1)
        assert cell(self.CHECK)[0].scores == {}
        assert cell(self.CHECK)[0].scores["judge"] is True
        assert server.count == 2

    def test_it_replays(self, cell, server):
        replay(cell(self.CHECK).save("chat.json"))
        assert cell(self.CHECK)[0].scores["judge"] is True
        assert server.count == 2
