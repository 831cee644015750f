"""Programs in the style of the lessons for classic AutoGen and AgentScope 1.x. Each leaves an `outcome`."""

from typing import NamedTuple

from tests.support.chats import python
from tests.support.server import call

ONE_ADDED_CELL = "%load_ext agent_magics\n%agent_alias autogen agentscope\n%agent_config override={model}"
AUTOGEN = """
import autogen
from typing import Annotated, Literal
llm_config = {"config_list": autogen.config_list_from_json("OAI_CONFIG_LIST"), "temperature": 0, "max_tokens": 120}
def assistant(name, text="Answer in one short sentence."):
    return autogen.AssistantAgent(name, system_message=text, llm_config=llm_config)
"""
AGENTSCOPE = """
from agentscope.agent import ReActAgent, UserAgent
from agentscope.formatter import DashScopeChatFormatter, DashScopeMultiAgentFormatter
from agentscope.memory import InMemoryMemory
from agentscope.message import Msg
from agentscope.model import DashScopeChatModel
from agentscope.pipeline import MsgHub, sequential_pipeline
def make(name, formatter):
    model = DashScopeChatModel("qwen-max", api_key="placeholder", generate_kwargs={"temperature": 0, "max_tokens": 40})
    return ReActAgent(name, f"You are {name}. Say one short sentence.", model, formatter(), memory=InMemoryMemory())
"""


class Lesson(NamedTuple):
    source: str
    outcome: object
    script: tuple = ()
    answers: tuple = ()


LESSONS = {
    "a file saved by one chat is read for the next": Lesson(
        AUTOGEN
        + """
def from_file(sender, recipient, context):
    return "Is this number even? " + open(context["work_dir"] + "/number.txt").read()
proxy = autogen.UserProxyAgent(
    "proxy", human_input_mode="NEVER", code_execution_config={"work_dir": "tasks", "use_docker": False})
results = proxy.initiate_chats([
    {"recipient": autogen.AssistantAgent("coder", llm_config=llm_config), "max_turns": 2,
     "message": "Write Python code that writes the text 42 to the file number.txt."},
    {"recipient": assistant("judge"), "message": from_file, "work_dir": "tasks", "max_turns": 1},
])
outcome = results[1].chat_history[0]["content"].strip()""",
        "Is this number even? 42",
        (python("open('number.txt', 'w').write('42')"),),
    ),
    "a critic consults nested reviewers": Lesson(
        AUTOGEN
        + """
writer, critic = assistant("writer"), assistant("critic")
def review(recipient, messages, sender, config):
    return "Review this: " + recipient.chat_messages_for_summary(sender)[-1]["content"]
critic.register_nested_chats([
    {"recipient": assistant("style"), "message": review, "max_turns": 1, "summary_method": "reflection_with_llm",
     "summary_args": {"summary_prompt": "Give the review in five words."}},
    {"recipient": assistant("chief"), "message": "Combine the reviews.", "max_turns": 1},
], trigger=writer)
outcome = [m.name for m in critic.initiate_chat(writer, message="Write a slogan for tea.", max_turns=2).messages]""",
        ["critic", "writer", "critic", "style", "critic", "chief", "critic", "writer"],
    ),
    "two players move by tool calls": Lesson(
        AUTOGEN
        + """
moves, moved = [], False
def take(stones: Annotated[Literal[1, 2], "How many stones to take"]) -> str:
    global moved
    moves.append(stones)
    moved = True
    return f"You took {stones}. Your move is done."
def has_moved(message):
    global moved
    done, moved = moved, False
    return done
board = autogen.ConversableAgent("Board", llm_config=False, is_termination_msg=has_moved,
    default_auto_reply="Call the take tool now.", human_input_mode="NEVER", max_consecutive_auto_reply=3)
players = [assistant(name, "You play a game of stones. Make your move with the take tool.") for name in ("One", "Two")]
for player, other in (players, players[::-1]):
    autogen.register_function(take, caller=player, executor=board, name="take", description="Take stones.")
    queue = [{"sender": board, "recipient": player, "message": "It is your move. Take stones.", "silent": True}]
    player.register_nested_chats(queue, trigger=other)
players[0].initiate_chat(players[1], message="Let's play.", max_turns=2)
outcome = len(moves)""",
        3,
        (call("take", stones=1), "Your turn.") * 3,
    ),
    "a planning group with a person": Lesson(
        AUTOGEN
        + """
admin = autogen.ConversableAgent("Admin", llm_config=False, human_input_mode="ALWAYS", description="Approves plans.")
planner, writer = assistant("Planner"), assistant("Writer")
group = autogen.GroupChat(
    agents=[admin, planner, writer], messages=[], max_round=8, speaker_transitions_type="allowed",
    allowed_or_disallowed_speaker_transitions={admin: [planner, writer], planner: [admin], writer: [admin]})
result = admin.initiate_chat(autogen.GroupChatManager(groupchat=group, llm_config=llm_config), message="Plan a picnic.")
outcome = [len(group.messages), result.human_input]""",
        [4, ["Write the invitation.", "exit"]],
        ("Planner", "A plan.", "Writer", "An invitation."),
        ("Write the invitation.", "exit"),
    ),
    "a user and an agent loop until exit": Lesson(
        AGENTSCOPE
        + """
import asyncio
friday, user = make("Friday", DashScopeChatFormatter), UserAgent(name="User")
async def main():
    msg = None
    while True:
        msg = await user(await friday(msg))
        if msg.get_text_content() == "exit":
            return [msg.name for msg in await friday.memory.get_memory()]
outcome = asyncio.run(main())""",
        ["Friday", "User", "Friday"],
        answers=("Hello.", "exit"),
    ),
    "three agents in a hub": Lesson(
        AGENTSCOPE
        + """
three = [make(name, DashScopeMultiAgentFormatter) for name in ("Alice", "Bob", "Charlie")]
async with MsgHub(three, announcement=Msg("system", "Introduce yourselves.", "system")):
    await sequential_pipeline(three)
outcome = [msg.name for msg in await three[1].memory.get_memory()]""",
        ["system", "Alice", "Bob", "Charlie"],
    ),
}
