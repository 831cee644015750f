"""Pictures, retrieval and teachability. The real library needs a vector database for the last two."""

from pathlib import Path

import pytest
from PIL import Image

from agent_magics import Memory, UsageError, replay
from tests.support.server import call

CONTRIB = "agentchat.contrib"


@pytest.fixture
def viewer(autogen, agent):
    Image.new("RGB", (8, 8), "red").save("my dot.png")
    return agent("viewer", kind=autogen(f"{CONTRIB}.multimodal_conversable_agent").MultimodalConversableAgent)


@pytest.fixture
def teach(autogen, agent):
    def chat(text, then="", turns=1, **options):
        pupil = agent("pupil", **options)
        autogen(f"{CONTRIB}.capabilities.teachability").Teachability(path_to_db_dir="db").add_to_agent(pupil)
        return agent("me", model=False, default_auto_reply=then).initiate_chat(pupil, message=text, max_turns=turns)

    return chat


def notes():
    return [note.text for note in Memory("db/notes.json").notes]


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

    def test_a_retrieval_option_is_never_passed_over(self, autogen, agent, capsys):
        Path("rules.md").write_text("The fee is 35 cents.")
        kind = autogen(f"{CONTRIB}.retrieve_user_proxy_agent").RetrieveUserProxyAgent
        config = {"docs_path": "rules.md", "new_docs": False, "customized_prompt": 'Give {"a": 1}. {input_context}'}
        finder = agent("finder", model=False, kind=kind, retrieve_config=config)
        assert "new_docs is not supported" in capsys.readouterr().out
        with pytest.raises(UsageError, match="brace twice"):
            finder.initiate_chat(agent("bot"), message=finder.message_generator, problem="fee")

    @pytest.mark.parametrize(("opening", "pictures"), [("go", 0), ("Ask about <img my dot.png>", 1)])
    def test_a_nested_chat_doesnt_make_a_models_tag_the_users(self, agent, viewer, server, opening, pictures):
        me, writer = agent("me", model=False), agent("writer")
        me.register_nested_chats([{"recipient": viewer, "max_turns": 1}], trigger=writer)
        server.say("Look: <img my dot.png>")
        me.initiate_chat(writer, message=opening, max_turns=2)
        me.send("Again?", viewer, request_reply=True)
        assert server.seen(1).count("<picture>") == server.seen().count("<picture>") == pictures

    def test_nor_does_a_task_for_an_agent_that_is_a_tool(self, agent, viewer, server):
        server.say(call("viewer", task='Look: <img src="my dot.png">'))
        agent("me", model=False).initiate_chat(agent("boss", tools=[viewer]), message="go", max_turns=1)
        assert "Look: <img" in server.seen(1)

    def test_a_nested_chats_own_tag_counts(self, agent, viewer, server):
        me, writer = agent("me", model=False), agent("writer")
        me.register_nested_chats([{"recipient": viewer, "message": "<img my dot.png>", "max_turns": 1}], writer)
        me.initiate_chat(writer, message="go", max_turns=2)
        assert "<picture>" in server.seen(1)

    def test_teaching_replays_whatever_the_notes_are_by_then(self, teach, server):
        server.say("The gate code is 4417.", "Noted.", "NOTHING")
        first = teach("The gate code is 4417.", then="What is the gate code?", turns=2)
        assert "- The gate code is 4417." in server.seen()
        replay(first.save("chat.json"))
        assert teach("The gate code is 4417.", then="What is the gate code?", turns=2).summary == first.summary
        assert server.count == 4

    def test_notes_dont_hide_a_stop_message(self, teach, server):
        server.say("The gate code is 4417.")
        assert teach("It is 4417.", then="Thanks for the gate code. TERMINATE", turns=3).stop_reason == "stop_message"
        assert server.count == 2

    def test_what_a_guard_keeps_out_is_not_taught(self, teach, server):
        server.say("My PIN is hidden.")
        teach("My PIN is 9999.", guard_input=lambda text: text.replace("9999", "hidden"))
        assert server.count == 2 and "9999" not in str(server.requests)

    def test_only_a_lesson_is_noted_and_it_keeps_its_lines(self, teach, server):
        lesson = "Eat NOTHING first:\n1. Swim.\n2. Eat."
        for picked in ("Nothing.", "**NOTHING** to note", "It only asks, so: NOTHING", lesson):
            server.say(picked, "Fine.")
            teach("Listen.")
        assert notes() == [lesson]


def test_the_helpers_for_pictures(autogen):
    helpers = autogen(f"{CONTRIB}.img_utils")
    Image.new("RGB", (4, 4), "red").save("red.png")
    assert helpers.get_image_data("red.png", use_b64=False) == Path("red.png").read_bytes()
    address = helpers.pil_to_data_uri(helpers.get_pil_image("red.png"))
    assert helpers.get_pil_image(address).getpixel((0, 0)) == (255, 0, 0)
    blocks = helpers.gpt4v_formatter("Is <img red.png> red?")
    assert [block["type"] for block in blocks] == ["text", "image_url", "text"]
