import itertools

import pytest

from agent_magics import GroupChat, GroupChatManager, UsageError, register_function
from agent_magics.agents.turns.model_step import own_part
from tests.support.chats import python, said, speakers
from tests.support.server import call


@pytest.fixture
def trio(bot):
    return [bot(name, description=f"Does {name}'s job.") for name in ("ann", "bob", "cy")]


@pytest.fixture
def meet(trio, server):
    def run(max_round=4, members=trio, **options):
        group = GroupChat(members, [], max_round, **{"speaker_selection_method": "round_robin"} | options)
        return members[0].initiate_chat(GroupChatManager(groupchat=group, llm_config=server.config()), message="Go.")

    return run


def test_round_robin_and_who_said_what(meet, server):
    assert speakers(meet()) == ["ann", "bob", "cy", "ann"]
    assert server.seen().endswith("bob: reply 1\n\ncy: reply 2")


def test_automatic_selection_tries_three_times_then_takes_the_next(meet, server):
    server.say("I pick Cy.", "said", "ann or bob", "nobody", "?", "said")
    assert speakers(meet(3, speaker_selection_method="auto")) == ["ann", "cy", "ann"]
    assert "bob: Does bob's job." in server.seen(0) and server.count == 6


def test_manual_selection_by_number_name_or_default(meet, person):
    person += ["3", "nobody", "BOB", "", "exit"]
    result = meet(9, speaker_selection_method="manual")
    assert speakers(result) == ["ann", "cy", "bob", "cy"] and result.stop_reason == "human_exit"


def test_selection_by_function(meet, trio):
    def choose(last, group):
        return [trio[2], "round_robin", None][len(group.messages) - 1]

    assert speakers(meet(9, speaker_selection_method=choose)) == ["ann", "cy", "ann"]


def test_random_selection_without_repeats(meet):
    names = speakers(meet(30, speaker_selection_method="random", allow_repeat_speaker=False))
    assert all(one != other for one, other in itertools.pairwise(names)) and len(names) == 30


@pytest.mark.parametrize(
    ("kind", "expected"), [("allowed", ["ann", "cy", "bob"]), ("disallowed", ["ann", "bob", "cy", "ann"])]
)
def test_transitions(meet, trio, kind, expected):
    graph = {trio[0]: [trio[2]], trio[2]: [trio[1]]}
    assert speakers(meet(allowed_or_disallowed_speaker_transitions=graph, speaker_transitions_type=kind)) == expected


def test_introductions_reach_everyone_but_are_no_round(meet, server):
    assert len(meet(2, send_introductions=True).messages) == 2 and "cy: Does cy's job." in server.seen()


def test_a_tool_call_goes_to_the_member_who_can_run_it(meet, trio, server):
    register_function(lambda: "found", caller=trio[1], executor=trio[0], name="look")
    server.say(call("look"))
    assert speakers(meet(5)) == ["ann", "bob", "ann", "bob", "cy"] and "found" in server.seen()


def test_a_stop_messages_code_runs_before_the_group_ends(meet, trio, plain, server):
    server.say(python("print('ran')") + "\nTERMINATE")
    result = meet(9, members=[*trio, plain("runner", code_execution_config={})])
    assert speakers(result) == ["ann", "bob", "runner"] and said(result)[-1].endswith("ran\n")


def test_members_need_names_of_their_own(meet, bot):
    with pytest.raises(UsageError, match="name of its own"):
        meet(members=[bot("twin"), bot("twin")])


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("Mine.\nann: Not hers.\ncy: Nor this.", "Mine."),
        ("**cy:** Mine.", "Mine."),
        ("ann: Copied.\ncy: Mine.\nMore.", "Mine.\nMore."),
        ("ann: Mislabelled.", "Mislabelled."),
        ("Plan:\n1. ann: writes\n```yaml\nann: 1\n```", "Plan:\n1. ann: writes\n```yaml\nann: 1\n```"),
    ],
)
def test_only_the_speakers_own_part_is_passed_on(text, own):
    assert own_part(text, "cy", {"ann"}) == own
