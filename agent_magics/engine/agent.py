"""What an agent is: settings, and what it remembers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from agent_magics.engine.branches import Stateful
from agent_magics.messages import Message, Usage

if TYPE_CHECKING:
    from agent_magics.engine.group import Group
    from agent_magics.engine.stage import Turn
    from agent_magics.engine.workspace import Workspace

History: TypeAlias = list[dict[str, Any]]
ReplyStep: TypeAlias = Callable[["Turn"], Message | None]
HumanMode: TypeAlias = Literal["NEVER", "ALWAYS", "TERMINATE"]
BuiltIn: TypeAlias = Literal["gate", "tools", "code", "model"]
DEFAULT_REPLY_LIMIT = 100


@dataclass(eq=False)
class CodeOptions:
    work_dir: Path | None = None
    timeout: float = 60
    network: bool = False
    stateful: bool = False
    last_n_messages: int | None = None
    """None looks at all that others have said since the agent last spoke or code last ran."""
    must_isolate: bool = False
    fresh_dir: bool = False
    """Whether each new chat from outside starts in an empty temporary folder."""
    output_prefix: str = "\n"
    files: tuple[str, ...] = ()
    modules: Mapping[str, str] = field(default_factory=dict)
    share: Callable[[], Mapping[str, Any]] = dict
    get: tuple[str, ...] = ()
    deliver: Callable[[dict[str, Any]], None] | None = None


@dataclass
class AgentState:
    system_message: str
    is_template: bool = False
    """Whether the system message is filled anew at each chat's start."""
    histories: defaultdict[Any, History] = field(default_factory=lambda: defaultdict(list))
    auto_replies: Counter[Any] = field(default_factory=Counter)
    dropped: Counter[Any] = field(default_factory=Counter)
    """How many old turns of each history no longer fit the model."""
    answers_unasked: set[Any] = field(default_factory=set)
    """The partners whose `send` resumes a chat."""
    workspace: Workspace | None = None

    def __copy__(self) -> AgentState:
        return replace(
            self,
            histories=defaultdict(list, {partner: list(past) for partner, past in self.histories.items()}),
            auto_replies=Counter(self.auto_replies),
            dropped=Counter(self.dropped),
            answers_unasked=set(self.answers_unasked),
        )

    def forget(self, partner: Agent) -> None:
        self.histories[partner] = []
        self.dropped.pop(partner, None)


class Agent(Stateful[AgentState]):
    def __init__(self, name: str, system_message: str = "") -> None:
        self.name = name
        self.description = ""
        self._state = AgentState(system_message)
        self.fill_system_message: Callable[[], str] | None = None
        self.llm_config: dict[str, Any] | Literal[False] = False
        self.human_input_mode: HumanMode = "NEVER"
        self.stop_predicate: Callable[[dict[str, Any]], object] | None = None
        self.stop_phrases: tuple[str, ...] = ()
        self.reply_limits: dict[Agent | None, int] = {}
        """By partner, and under None for all."""
        self.default_auto_reply: Any = ""
        self.code: CodeOptions | None = None
        self.function_map: dict[str, Callable[..., Any]] = {}
        self.own_tool_rounds = 0
        """If above 0, it runs its model's tool calls itself, this many times in a turn at most."""
        self.steps: list[ReplyStep | BuiltIn] = ["gate", "tools", "code", "model"]
        self.group: Group | None = None
        """Set on a manager."""
        self.usages: list[Usage] = []

    def reply_limit(self, partner: Agent | None, at_least: int = 0) -> int:
        return self.reply_limits.get(partner, self.reply_limits.get(None, max(DEFAULT_REPLY_LIMIT, at_least)))

    def answer_for_person(self) -> Callable[[str], str] | None:
        """A function that answers in the person's place, if there is one."""
        return None

    def own_steps(self) -> list[ReplyStep | BuiltIn]:
        return self.steps

    def history_for_summary(self, partner: Agent) -> History:
        return self.group.state if self.group else self.state.histories[partner]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"
