"""Stop words, names and structured replies are read by rules that hold in any language."""

import pydantic
import pytest

from agent_magics import GroupChat, GroupChatManager
from agent_magics.agents.reply_schema import ReplySchema
from agent_magics.agents.turns.model_step import own_part
from tests.support.chats import said, speakers


@pytest.mark.parametrize(
    "task",
    [
        "Escribe un poema y al final responde TERMINATE.",
        "Schreibe ein Gedicht. Am Ende: TERMINATE",
        "写一首诗，最后回复TERMINATE",
        "Write a poem, then\nTERMINATE",
    ],
)
def test_an_opening_that_mentions_the_stop_word_is_answered(bot, plain, task):
    assert said(plain("me").initiate_chat(bot("b"), message=task, max_turns=1)) == [task, "reply 1"]
    members = [plain("me"), bot("b")]
    manager = GroupChatManager(GroupChat(members, max_round=2, speaker_selection_method="round_robin"))
    assert len(members[0].initiate_chat(manager, message=task).messages) == 2


@pytest.mark.parametrize(
    ("typed", "stops"),
    [
        ("Si has acabado, responde TERMINATE.", False),
        ("Réponds « TERMINATE »", False),
        ("完成后回复TERMINATE。", False),
        ("Gracias. TERMINATE", True),
        ("gracias TERMINATE.", True),
        ("谢谢。TERMINATE。", True),
        ("terminamos TERMINATE", True),
    ],
)
def test_what_a_person_types(bot, plain, person, typed, stops):
    person += [typed]
    result = plain("me", human_input_mode="ALWAYS").initiate_chat(bot("b"), message="Go.", max_turns=2)
    assert (result.stop_reason == "stop_message") == stops


@pytest.mark.parametrize("text", ["All tests passed TERMINATE.", "Status: TERMINATE"])
def test_a_programs_stop_word_counts_however_it_is_put(bot, plain, server, text):
    result = plain("me", default_auto_reply=text).initiate_chat(bot("b"), message="Go.", max_turns=3)
    assert (result.stop_reason, server.count) == ("stop_message", 1)


def test_a_message_sent_into_a_chat_can_still_end_it(bot, plain, server):
    me, helper = plain("me"), bot("b")
    me.initiate_chat(helper, message="Go.", max_turns=1)
    me.send("Thanks, that is all. TERMINATE", helper, request_reply=True)
    assert server.count == 1


@pytest.mark.parametrize(
    ("reply", "summary"),
    [
        ("做完了TERMINATE", "做完了"),
        ("終わりましたTERMINATE。", "終わりました"),
        ("완료TERMINATE", "완료"),
        ("TERMINATE.", ""),
        ("**TERMINATE**!", ""),
        ("It is 4. TERMINATE.", "It is 4. "),
        ("It is **4**. *TERMINATE*\n", "It is **4**. \n"),
        ("It is **4**TERMINATE", "It is **4**"),
        ("```\n4\n```TERMINATE", "```\n4\n```"),
    ],
)
def test_a_models_stop_word_ends_the_chat_and_leaves_the_summary(bot, plain, server, reply, summary):
    server.say(reply)
    result = plain("me").initiate_chat(bot("b"), message="Go.", max_turns=2)
    assert (result.stop_reason, result.summary) == ("stop_message", summary)


@pytest.mark.parametrize("reply", ["先不要TERMINATE", "EXTERMINATE", "НЕTERMINATE", "DO_NOT_TERMINATE"])
def test_what_is_not_the_stop_word(bot, plain, server, reply):
    server.say(reply)
    assert plain("me").initiate_chat(bot("b"), message="Go.", max_turns=2).stop_reason == "max_turns"


@pytest.mark.parametrize(
    ("choice", "name"),
    [
        ("下一位是编辑。", "编辑"),
        ("次はeditorです", "editor"),
        ("请主编辑发言", "主编辑"),
        ("다음은 편집자가", "편집자"),
    ],
)
def test_a_speaker_is_named_without_spaces(bot, plain, server, choice, name):
    members = [plain(name) for name in ("opener", "next", "编辑", "editor", "主编辑", "편집자")]
    server.say(choice)
    manager = GroupChatManager(GroupChat(members, max_round=2), llm_config=server.config())
    assert speakers(members[0].initiate_chat(manager, message="Go.")) == ["opener", name] and server.count == 1


@pytest.mark.parametrize(
    "text", ["作者：你好\n编辑：不好", "你好\n**编辑**：不好", "你好\n编辑:不好", "你好\n编辑: 不好"]
)
def test_others_lines_are_left_out(text):
    assert own_part(text, "作者", ["编辑"]) == "你好"


@pytest.mark.parametrize("reply", ["", "The same again."])
def test_a_group_that_says_nothing_new_stalls_whatever_its_max_round(bot, plain, server, reply):
    server.otherwise = reply
    members = [plain("me"), bot("ann"), bot("bob")]
    manager = GroupChatManager(GroupChat(members, max_round=50, speaker_selection_method="round_robin"))
    assert members[0].initiate_chat(manager, message="Go.").stop_reason == "stalled" and server.count <= 8


class Rating(pydantic.BaseModel):
    stars: int
    note: str = ""


@pytest.mark.parametrize(
    "reply",
    [
        'The form is {"stars": 0}. Mine:\n```json\n{"stars": 4}\n```',
        '```json\n{"stars": 4}\n```\nA bad one would get {"stars": 0}.',
        'Like {"stars": 0}:\n{"stars": 4}\nAnd not {"stars": 1}.',
        'Here: {"stars": 4, "note": "x:\n```json\n{}\n```"}',
        'With {stars} filled in: {"stars": 4}, where {} would be empty.',
        'So: ```json {"stars": 4}```',
        '{"stars": 4, "note": "as in\n```json\n{}\n```"}',
    ],
)
def test_the_answer_is_told_from_an_example(reply):
    assert ReplySchema(Rating).parse(reply)["stars"] == 4


@pytest.mark.parametrize(
    "reply",
    [
        'Like {"stars": 0}:\n```json\n{"stars": "four"}\n```',
        'Like {"stars": 0}:\n```json\n{"stars": 4,\n```',
        '{"a": {"stars": 0}, ',
        '{"stars": 4, "note": oops, "before": {"stars": 0}}',
        '格式如{"stars": 0}，答案是{"stars": 4}。',
    ],
)
def test_an_example_never_stands_in_for_a_broken_answer(reply):
    assert ReplySchema(Rating).problem_with(reply)
