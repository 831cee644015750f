"""Pictures, retrieval and teachability. The real library needs a vector database for the last two."""

from pathlib import Path

import pytest
from PIL import Image

from agent_magics import Memory, UsageError, replay

CONTRIB = "agentchat.contrib"


@pytest.fixture
def viewer(autogen, agent):
    Image.new("RGB", (8, 8), "red").save("my dot.png")
    return agent("viewer", kind=autogen(f"{CONTRIB}.multimodal_conversable_agent").MultimodalConversableAgent)


def test_a_tag_becomes_a_picture_in_its_place(agent, viewer, server):
    me = agent("me", model=False, default_auto_reply="Sure?")
    Image.new("RGB", (8, 8)).save("dot.png")
    me.initiate_chat(viewer, message="Before <img dot.png> after.", max_turns=2)
    assert [block["type"] for block in server.requests[1]["messages"][1]["content"]] == ["text", "image_url", "text"]


class TestOnlyHere:
    @pytest.mark.parametrize("tag", ["<img my dot.png>", '<img src="my dot.png" alt="x">', "<img 'my dot.png'>"])
    def test_a_tag_is_read_once_and_replays(self, agent, viewer, server, tag):
        me = agent("me", model=False)
        replay(me.initiate_chat(viewer, message=tag, max_turns=1).save("chat.json"))
        assert me.initiate_chat(viewer, message=tag, max_turns=1).messages[1].origin == "replayed"
        Path("my dot.png").unlink()
        me.send("Again?", viewer, request_reply=True)
        assert server.seen().count("<picture>") == 1

    def test_a_models_tag_stays_text(self, agent, viewer, server):
        server.say("Look: <img my dot.png>")
        viewer.initiate_chat(agent("other"), message="go", max_turns=2)
        assert "<img my dot.png>" in server.seen(1) and "<picture>" not in server.seen(1)

    def test_another_model_describes_the_picture(self, autogen, agent, viewer, server):
        blind = agent("blind")
        autogen(f"{CONTRIB}.capabilities.vision_capability").VisionCapability(server.config("eyes")).add_to_agent(blind)
        server.say("A red square.")
        agent("me", model=False).initiate_chat(blind, message="What is <img my dot.png>?", max_turns=1)
        assert server.requests[0]["model"] == "eyes" and "<picture>" in server.seen(0)
        assert "A red square." in server.seen(1) and "<picture>" not in server.seen(1)

    def test_what_is_taught_is_known_in_a_new_chat(self, autogen, agent, server):
        def ask(text, **options):
            pupil = agent("pupil")
            teaching = autogen(f"{CONTRIB}.capabilities.teachability").Teachability(path_to_db_dir="db", **options)
            teaching.add_to_agent(pupil)
            agent("me", model=False).initiate_chat(pupil, message=text, max_turns=1)
            return server.seen()

        server.say("The gate code is 4417.", "Noted.", "NOTHING", "4417.", "NOTHING")
        ask("By the way, the gate code is 4417.")
        assert "4417" in ask("What is the gate code?") and len(Memory("db/notes.json").notes) == 1
        assert "4417" not in ask("What is the gate code?", reset_db=True)

    def test_passages_are_sent_until_one_answers(self, autogen, agent, server):
        Path("rules.md").write_text("# Fees\nA late fee is a fee.\n# Amount\nThe fee is 35 cents.\n# Dogs\nThey wait.")
        kind = autogen(f"{CONTRIB}.retrieve_user_proxy_agent").RetrieveUserProxyAgent
        finder = agent("finder", model=False, kind=kind, retrieve_config={"task": "qa", "docs_path": "rules.md"})

        def ask(*replies):
            server.say(*replies)
            return finder.initiate_chat(agent("bot"), message=finder.message_generator, problem="late fee", n_results=1)

        result = ask("UPDATE CONTEXT", "35 cents")
        assert "35 cents" not in server.seen(0) and "[rules.md, Amount]\nThe fee is 35 cents." in server.seen(1)
        assert (result.summary, result.stop_reason) == ("35 cents", "stop_message")
        assert ask("UPDATE CONTEXT", "UPDATE CONTEXT").stop_reason == "stop_message" and server.count == 4
        with pytest.raises(UsageError, match="Download"):
            kind(retrieve_config={"docs_path": "https://example.com/a.md"})
