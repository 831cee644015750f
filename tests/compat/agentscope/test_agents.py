import asyncio
import threading

import pydantic
import pytest

import agent_magics
from agent_magics import InMemoryMemory, Msg, MsgHub, ReActAgent, TextBlock, Toolkit, ToolResponse, UserAgent
from agent_magics.compat.agentscope.formatter import OpenAIChatFormatter
from agent_magics.compat.agentscope.model import OpenAIChatModel
from agent_magics.compat.agentscope.tool import execute_python_code
from tests.support.agentscope_lessons import tell
from tests.support.server import call, error

HELLO = Msg("user", "Hello.", "user")


@pytest.fixture
def make(server):
    def build(name, formatter=agent_magics.OpenAIMultiAgentFormatter, **options):
        model = agent_magics.OpenAIChatModel("m", "key", client_kwargs={"base_url": server.url})
        return ReActAgent(name, "Be brief.", model, formatter(), **options)

    return build


def remembered(agent):
    return [(msg.name, msg.get_text_content()) for msg in asyncio.run(agent.memory.get_memory())]


def test_a_hub_passes_on_only_replies_and_only_between_members(make, server):
    ann, bob, cy = make("ann"), make("bob"), make("cy")
    server.say("Mine.\nbob: Not his.", "After leaving.", "", "Late.")

    async def main():
        async with MsgHub([ann, bob], Msg("host", "Begin.", "system")) as hub:
            first = await ann(Msg("host", "Private.", "user"))
            hub.delete(bob)
            await bob()
            await ann()
            hub.add(cy)
            await hub.broadcast(Msg("host", "Welcome.", "user"))
            await cy()
        await cy()
        return first

    assert asyncio.run(main()).metadata == {"raw": "Mine.\nbob: Not his."}
    assert server.seen(1).endswith("<history>\nhost: Begin.\nann: Mine.\n</history>")
    assert [text for _, text in remembered(ann)] == ["Begin.", "Private.", "Mine.", "Welcome.", "Late."]
    assert remembered(cy)[0] == ("host", "Welcome.")


def test_tools_of_every_kind(make, server):
    def add(a: int, key: str):
        """Adds one."""
        return ToolResponse([TextBlock(type="text", text=f"{a + 1}{key}")])

    async def stream():
        for text in ("a", "ab"):
            yield ToolResponse([TextBlock(type="text", text=text)])

    toolkit = Toolkit()
    toolkit.register_tool_function(add, preset_kwargs={"key": "!"})
    for function in (stream, execute_python_code):
        toolkit.register_tool_function(function)
    calls = [call("add", a=1), call("stream"), call("execute_python_code", code="print(6 * 7)")]
    server.say({"calls": [one["calls"][0] for one in calls]}, "Done.")
    agent = make("a", toolkit=toolkit)
    assert asyncio.run(agent(HELLO)).content == [{"type": "text", "text": "Done."}]
    results = [message["content"] for message in server.requests[1]["messages"] if message["role"] == "tool"]
    assert results == ["2!", "ab", "exit code 0\n42\n"] and len(remembered(agent)) == 6
    assert "key" not in str(server.requests[0]["tools"])


def test_a_structured_model_holds_for_one_call(make, server):
    class Vote(pydantic.BaseModel):
        score: int

    server.say('{"score": "3"}')
    agent = make("a", agent_magics.OpenAIChatFormatter)
    assert asyncio.run(agent(HELLO, structured_model=Vote)).metadata == {"score": 3}
    assert asyncio.run(agent(HELLO)).metadata is None


def test_fanout_runs_at_once_and_one_failure_spares_the_others(make, server):
    together, chunks = threading.Barrier(3, timeout=60), server.chunks
    server.chunks = lambda reply: (together.wait(), chunks(reply))[1]
    agents = [make(name) for name in "abc"]
    assert [msg.name for msg in asyncio.run(agent_magics.fanout_pipeline(agents, HELLO))] == ["a", "b", "c"]
    server.chunks = chunks
    server.say(error(401))

    async def main():
        return await asyncio.gather(*(agent() for agent in agents), return_exceptions=True)

    assert sorted(type(outcome).__name__ for outcome in asyncio.run(main())) == ["ModelError", "Msg", "Msg"]


def test_with_nobody_there_the_user_agent_says_exit(person):
    assert asyncio.run(UserAgent("me")()).get_text_content() == "exit"


def test_memory():
    async def main():
        memory = InMemoryMemory()
        await memory.add([HELLO, HELLO, Msg("a", " ", "user"), Msg("a", [], "user")])
        await memory.add(Msg("a", "Hint.", "user"), marks="hint")
        return await memory.size(), await memory.delete_by_mark("hint"), await memory.delete([HELLO.id])

    assert asyncio.run(main()) == (2, 1, 1)


@pytest.mark.parametrize("provider", ["DashScope", "OpenAI", "Anthropic", "Gemini", "Ollama"])
def test_each_providers_model_takes_what_its_formatters_give(server, provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST" if provider == "Ollama" else f"{provider.upper()}_BASE_URL", server.url)
    model = getattr(agent_magics, f"{provider}ChatModel")("m", api_key="key", stream=False, wire="chat")
    talk = [Msg("system", "Be brief.", "system"), Msg("ann", "One.", "assistant"), HELLO]
    for kind, expected in (("Chat", "One.\nHello."), ("MultiAgent", "<history>\nann: One.\nuser: Hello.\n</history>")):
        prompt = asyncio.run(getattr(agent_magics, f"{provider}{kind}Formatter")().format(talk))
        assert asyncio.run(model(prompt)).content[0]["text"].startswith("reply") and server.seen().endswith(expected)


def test_chats_by_id_wait_for_their_prerequisites(bot, plain):
    chat = {"recipient": bot("b"), "message": "Go.", "max_turns": 1}
    queue = [chat | {"chat_id": 5, "prerequisites": [9]}, chat | {"chat_id": 9}]
    results = asyncio.run(plain("me").a_initiate_chats(queue))
    assert results[5].chat_history[0]["content"] == "Go.\nContext: \nreply 1" and results[9].summary == "reply 1"


@pytest.mark.parametrize("way", ["reply", "observe"])
@pytest.mark.parametrize("kind", ["image", "audio"])
def test_a_message_that_cannot_be_read_is_not_remembered(react, server, way, kind):
    server.say("Hello.")
    bot, block = react(), {"type": kind, "source": {"type": "url", "url": "misspelt"}}
    with pytest.raises(ValueError, match=r"no file|not supported"):
        asyncio.run(getattr(bot, way)(Msg("me", [block], "user")))
    assert tell(bot).get_text_content() == "Hello."


@pytest.mark.parametrize("argument", ["formatter", "toolkit", "memory", "plan_notebook"])
def test_a_part_of_the_wrong_kind_is_named(react, argument):
    with pytest.raises(ValueError, match=f"{argument} must be"):
        react(**{argument: [len]})


def test_a_list_of_plain_texts_is_no_content():
    with pytest.raises(ValueError, match="TextBlock"):
        Msg("me", ["Hello."], "user")


def test_a_line_says_that_a_models_and_a_formatters_own_methods_do_not_run(react, capsys):
    class Logged(OpenAIChatModel):
        async def __call__(self, *args, **kwargs): ...

    class Terse(OpenAIChatFormatter):
        async def _format(self, msgs): ...

    react()
    assert not capsys.readouterr().out
    ReActAgent("bot", "", Logged("m"), Terse())
    assert "Logged's own __call__, Terse's own format are not supported" in capsys.readouterr().out


def test_a_models_llm_config_can_be_replaced(react, server):
    server.say("Hello.")
    bot = react()
    bot.model.llm_config = {**bot.model.llm_config, "temperature": 0.25}
    tell(bot)
    assert server.requests[0]["temperature"] == 0.25


def test_enable_thinking_joins_a_given_extra_body():
    model = OpenAIChatModel("m", enable_thinking=False, generate_kwargs={"extra_body": {"top_k": 5}})
    assert model.llm_config["extra_body"] == {"enable_thinking": False, "top_k": 5}
