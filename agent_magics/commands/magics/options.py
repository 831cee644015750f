"""Every magic's options, in one table from which its parser, help, completion and manual page are made."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable

from agent_magics.commands.magics.parser import Magic, Option
from agent_magics.core import settings
from agent_magics.models.reasoning import LEVELS


def _number(kind: type[int] | type[float], least: float, expected: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := kind(text)) < math.inf:
                return value
        except ValueError:
            pass
        raise ValueError(expected)

    return parse


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return text.lower()

    return parse


def identifier(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise ValueError("a variable's name, such as my_agent")
    return text


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("some text")
    return text


_COUNT = _number(int, 1, "a whole number from 1 up")
_RAW = Option("--raw", "", "Leave {{name}} as typed")
_SILENT = Option("--silent", "", "Show nothing")
_AGENT = [
    Option("--name", "TEXT", "Its shown name, which may be any text", _filled),
    Option("--description", "TEXT", "What a group's speaker selection reads; default: the system message"),
    Option("--model", "SPEC", "Its model; default: the model setting", _filled),
    Option("--llm-config", "VAR", "Its model, as an llm_config dict or a config list"),
    Option("--no-model", "", "It has no model"),
    Option("--temperature", "X", "Passed to the model", _number(float, 0, "a number from 0 up")),
    Option("--max-tokens", "N", "The longest reply, in tokens", _COUNT),
    Option("--reasoning", "LEVEL", "How much its model thinks first: off, low, medium or high", _one_of(*LEVELS)),
    Option("--assistant", "", "Use a built-in system message for solving tasks with code; the body is added to it"),
    Option(
        "--human",
        "MODE",
        "When the person is asked: never (default), always or terminate",
        _one_of("never", "always", "terminate"),
    ),
    Option("--user", "", "Short for --no-model --human always"),
    Option(
        "--stop-on", "TEXT", "End its chat once either side says TEXT, in any letter case; repeatable", _filled, True
    ),
    Option(
        "--max-replies",
        "N",
        "Most automatic replies in a row; default: 100, or --max-turns if higher",
        _number(int, 0, "a whole number"),
    ),
    Option("--auto-reply", "TEXT", "What it says when it has nothing else"),
    Option("--code", "", "Run the code blocks that it receives. The options down to --get imply this"),
    Option("--work-dir", "DIR", "Keep files in DIR instead of a temporary folder", _filled),
    Option(
        "--timeout",
        "S",
        "Seconds for each block or command; default: 60",
        _number(float, 0.001, "a number of seconds above 0"),
    ),
    Option("--network", "", "Let code use the network"),
    Option("--stateful", "", "Keep variables between blocks"),
    Option("--files", "A,B", "Copy these files or folders into the sandbox at each chat's start", are_paths=True),
    Option("--share", "X,Y", "Copy these variables into the sandbox at each chat's start", identifier),
    Option("--get", "X,Y", "After a chat, copy these variables of the code into the notebook", identifier),
    Option("--tools", "F,G", "Functions, agents or lists of them that its model may call; it runs them itself"),
    Option("--handoff", "A,B", "Agents to which it may pass the chat, and which then take its place"),
    Option(
        "--mcp", "COMMAND|URL|FILE.json", "Use an MCP server's tools, outside the sandbox; repeatable", _filled, True
    ),
    Option(
        "--docs",
        "A,B",
        "Files and folders that it can search: PDF, Word, Excel, PowerPoint, HTML, text and notebooks",
        are_paths=True,
    ),
    Option("--memory", "FILE", "Keep notes in FILE, which outlive the kernel", _filled),
    Option(
        "--web",
        "SITE,SITE",
        "It can search the web and read pages; with SITEs, it opens only those hosts",
        is_value=re.compile(r"(?![-–—])(localhost|.*[.:,{])").match,
    ),
    Option("--plan", "", "It keeps a plan, which is shown as a checklist"),
    Option("--repo", "DIR", "It reads, edits and runs a copy of DIR; only Apply changes DIR itself", _filled),
    Option("--until", "COMMAND", "Its turn can't end until COMMAND passes in that copy", _filled),
    Option("--skills", "DIR", "Agent Skills that it may read: folders with a SKILL.md", _filled),
    Option("--compact", "TOKENS", "Before a model call over this size, summarise older messages", _COUNT),
    Option(
        "--tool-rounds",
        "N",
        "Most rounds of its own tool calls in one turn; default: 10, or 30 with --web, --plan or --repo",
        _COUNT,
    ),
    Option("--confirm", "F,G|all", "You approve each call of these tools, and may edit its arguments"),
    Option("--recorded", "F,G|all", "A replay doesn't run these tools, and takes their results from the recording"),
    Option("--guard", "F", "F(text) checks what it is about to say; repeatable", _filled, True),
    Option("--guard-input", "F", "F(text) checks what it is about to hear; repeatable", _filled, True),
    Option("--guard-tool", "F", "F(name, arguments) checks each tool call; repeatable", _filled, True),
    Option("--see", "", "Its model is sent the figures that its code draws"),
    Option("--schema", "VAR", "Reply as this pydantic model; the fields are in message.metadata"),
    _RAW,
]
_TURNS = Option(
    "--max-turns",
    "N",
    "A turn is a message and its answer, or a round of a group; default: 10 if no person takes part",
    _COUNT,
)
_SPEAKER = Option(
    "--speaker", "METHOD", "In a group: round-robin (default), auto, random, manual or a function", _filled
)
_ATTACH = Option(
    "--attach",
    "A,B",
    "Send these files with the opening message: pictures as pictures, documents as text",
    are_paths=True,
)
_ONE_CHAT = [
    Option("--summary", "METHOD", "last (default), reflect, none or a function", _filled),
    Option("--summary-prompt", "TEXT", "What to ask for in the summary; implies reflect"),
    Option("--carryover", "TEXT", "Context added to the opening message; repeatable", repeats=True),
    _ATTACH,
    Option("--continue", "", "Keep what these agents said to each other. With no body, whoever was to speak goes on"),
    Option("--continue-from", "VAR|FILE", "Go on from a result or a recording, with today's agents of the same names"),
    _SILENT,
    _RAW,
]
_WHOLE_CELL = [
    Option("-o", "VAR", "Store the result here, as well as in last_chat", identifier),
    Option("--answer", "TEXT", 'The person\'s next answer, given ahead; "" is Continue; repeatable', repeats=True),
    Option("--fresh", "", "Skip the cache and any replay, and start over if the cell's last run is unfinished"),
    Option("--to-cell", "", "Afterwards, put the code that worked into a new cell below, and don't run it"),
    Option("--budget", "USD", "Most dollars for this cell", settings.dollars),
]
_EACH = [
    Option("--each", "VAR", "One chat for each item or row, which is {{item}}"),
    Option("--limit", "N", "Only the first N of those", _COUNT),
    Option("--repeat", "N", "Each chat N times, with different replies", _COUNT),
    Option(
        "--vary",
        "AGENT.OPTION=VALUES|VAR",
        "Each chat once for each model, temperature, max-tokens, reasoning, tools, guard, guard-input or guard-tool, "
        "as in bot.temperature=0,1 or bot.guard=none,polite; "
        "or for each value of a list or dict, which is {{VAR}}; repeatable",
        _filled,
        True,
    ),
    Option(
        "--check",
        "F|AGENT",
        "Score each chat with F(chat, item), or by an agent's judgement; repeatable",
        _filled,
        True,
    ),
    Option(
        "--expect",
        "[FIELD=]COLUMN",
        "Check that the reply, or one of its fields, is what the item has in that column; repeatable",
        _filled,
        True,
    ),
    Option("--jobs", "N", "How many chats at a time; default: 8", _COUNT),
]
SECTION = Magic(
    "initiate_chats",
    "chats",
    "--- SENDER RECIPIENT",
    "Starts a section, whose text is its opening message.",
    [
        _TURNS,
        _SPEAKER,
        *_ONE_CHAT,
        Option("--no-carryover", "", "Leave out the summaries of earlier sections"),
        Option("--message", "FUNCTION", "Compute the message from the sender, the recipient and a context"),
        Option("--context", "KEY=VALUE", "Add to that context; repeatable", repeats=True),
    ],
)
_ALL = [
    Magic(
        "agent",
        "agents",
        "NAME",
        "Binds an agent to NAME. The body is its system message.",
        _AGENT,
        "the system message",
    ),
    Magic(
        "initiate_chat",
        "chats",
        "A [B [C ...]]",
        "Runs a chat whose opening message is the body. With one name the person chats with A, "
        "with two A opens a chat with B, and with more it is a group that A opens.",
        [_TURNS, _SPEAKER, *_ONE_CHAT, *_WHOLE_CELL, *_EACH],
        "the opening message",
    ),
    Magic(
        "initiate_chats",
        "chats",
        "",
        "Runs chats in order, each with the summaries of those before it. Each section of the body starts with "
        "a line: --- SENDER RECIPIENT [options]",
        [_TURNS, _SILENT, _RAW, *_WHOLE_CELL],
        "the sections",
        SECTION,
    ),
    Magic(
        "msghub",
        "chats",
        "A B [C ...]",
        "Announces the body to all. Each then speaks in order, and every reply reaches the others.",
        [
            Option("--rounds", "N", "How often each speaks; default: 1", _COUNT),
            Option("--parallel", "", "All answer at once, without hearing each other that round"),
            *_ONE_CHAT,
            *_WHOLE_CELL,
            *_EACH,
        ],
        "the announcement",
    ),
    Magic(
        "ask",
        "ask",
        "[AGENT]",
        "Asks about this notebook: its last cells, its last error and its variables. The body is the question.",
        [
            Option("--with", "X,Y", "Its code may use copies of these variables, as of any in backticks", identifier),
            Option("--new", "", "Start a new conversation"),
            _ATTACH,
            _RAW,
            *_WHOLE_CELL,
        ],
        "the question",
    ),
    Magic("agents", "agents", "", "Lists the notebook's agents, with their cost so far."),
    Magic(
        "agent_memory",
        "memory",
        "AGENT|FILE",
        "Lists the notes that an agent keeps with --memory.",
        [Option("--delete", "N,M|all", "First delete the notes with these numbers")],
    ),
    Magic(
        "agent_config",
        "config",
        "[KEY=VALUE ...]",
        "Changes settings. Alone, shows them, the model in use and what the sandbox guarantees.",
    ),
    Magic(
        "agent_capture",
        "config",
        "[off]",
        "Gives the model calls of other libraries our cards, budget and replay.",
        [Option("--hosts", "A,B", "Also record and replay the replies of these hosts")],
    ),
    Magic(
        "agent_join",
        "config",
        "URL|off",
        "Joins a class, whose model becomes the default. It asks once for your token, and off forgets that.",
        [Option("--new", "", "Ask for the token again")],
    ),
    Magic("agent_show", "config", "", "After a reload of the page, shows here the chat that it missed."),
    Magic(
        "agent_replay",
        "config",
        "PATH|off",
        "Answers later chats from a saved notebook or a .json recording.",
        [
            Option(
                "--edition",
                "N",
                "Which edition of a lesson's recording is meant, if the file isn't here; default: 1",
                _COUNT,
            )
        ],
    ),
    Magic(
        "agent_alias",
        "config",
        "autogen agentscope",
        "Makes these imports mean this package, and lets asyncio.run work in a cell.",
    ),
]
MAGICS = {magic.name: magic for magic in _ALL}
