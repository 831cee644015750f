"""What an agent is: settings, and what it remembers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast, get_args

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Compaction, Message, Usage, Verdict
from agent_magics.core.text_deltas import TextSeries
from agent_magics.runtime.context import RunContext, Stateful
from agent_magics.runtime.effects import Middleware
from agent_magics.runtime.oversight import NO_OVERSIGHT, Oversight
from agent_magics.tools.plans import planning_tool
from agent_magics.tools.toolsets import LazyToolset, Tool, ToolList, Toolset

if TYPE_CHECKING:
    from agent_magics.agents.code_options import CodeOptions
    from agent_magics.agents.workspace import Workspace
    from agent_magics.models.config import ModelSettings
    from agent_magics.models.endpoints import Unsupported

ReplyStep: TypeAlias = Callable[[Any], Message | None]
"""Takes the Turn, and gives its message, or None to leave that to the next step."""
BuiltInStep: TypeAlias = Literal["stop", "tools", "code", "model"]
HumanMode: TypeAlias = Literal["NEVER", "ALWAYS", "TERMINATE"]
DEFAULT_REPLY_LIMIT = 100
ALL_TOOLS = "all"


@dataclass
class Compactor:
    """How an agent's history is kept short."""

    tokens: int
    latest_messages: int | None = None
    """The most messages that stay as they are. With None, as many stay as fit."""
    instruction: str = ""
    """The user's own request for the summary."""
    writer: BaseAgent | None = None
    """Who writes the summary, if not the agent itself."""
    earlier: Compaction | None = None
    """The latest compaction, for a history whose messages don't hold it."""


@dataclass(frozen=True)
class Variation:
    """The functions that one chat of an experiment gives an agent in place of its own."""

    guards: Mapping[str, Any] = field(default_factory=dict)
    """Tuples of `Guard`, by the names of the fields of `Oversight`."""
    tools: Sequence[Tool] | None = None
    all_tool_names: Collection[str] = ()
    """Those of every version, since `--confirm` may name a tool that this one lacks."""


@dataclass
class AgentState:
    """All of an agent that a chat changes. Each dict and set is by partner."""

    system_message: str
    is_template: bool = False
    """Whether the system message is filled anew at each chat's start."""
    workspace: Workspace | None = None
    varied: Variation = field(default_factory=Variation)
    histories: defaultdict[Any, History] = field(default_factory=lambda: defaultdict(History))
    auto_replies: Counter[Any] = field(default_factory=Counter)
    dropped: dict[Any, tuple[int, str]] = field(default_factory=dict)
    """How many old messages no longer fit the model, and the last of those."""
    texts: dict[Any, TextSeries] = field(default_factory=dict)
    """The latest keys and prompts. The next ones are stored as changes to these."""
    answers_unasked: set[Any] = field(default_factory=set)
    """The partners whose `send` resumes a chat."""
    verdicts: defaultdict[Any, dict[Any, Verdict]] = field(default_factory=lambda: defaultdict(dict))
    """The input guards' verdicts on the texts that the agent has heard, so that each text is checked only once."""

    def copy(self) -> AgentState:
        return replace(
            self,
            histories=defaultdict(History, {partner: History(past.items) for partner, past in self.histories.items()}),
            auto_replies=Counter(self.auto_replies),
            dropped=dict(self.dropped),
            texts={partner: TextSeries(dict(series.latest)) for partner, series in self.texts.items()},
            answers_unasked=set(self.answers_unasked),
            verdicts=defaultdict(dict, {partner: dict(known) for partner, known in self.verdicts.items()}),
        )

    def merge(self, changed: AgentState, before: AgentState) -> None:
        for name in ("system_message", "is_template", "workspace"):
            if getattr(changed, name) is not getattr(before, name):
                setattr(self, name, getattr(changed, name))
        for partner, history in changed.histories.items():
            self.histories[partner].merge(history)
        self.auto_replies |= changed.auto_replies
        self.dropped |= changed.dropped
        self.texts |= changed.texts
        self.verdicts |= changed.verdicts
        self.answers_unasked |= changed.answers_unasked

    def forget(self, partner: BaseAgent) -> None:
        """Starts a new History, so a list of the old messages that a user holds stays as it is."""
        self.histories[partner] = History(is_rewritten=True)
        self.dropped.pop(partner, None)
        self.texts.pop(partner, None)
        self.verdicts.pop(partner, None)


class BaseAgent(Stateful[AgentState]):
    """What the engine knows of an agent. `agent_magics.Agent` adds the options and the methods that users call."""

    def __init__(self, name: str, system_message: str = "", model: ModelSettings | None = None) -> None:
        self.name = name
        self.description = ""
        self._state = AgentState(system_message)
        self._model_settings = model
        self.unsupported_parameters: dict[str, Unsupported] = {}
        """The parameters that each of its servers has refused, so that they aren't sent again."""
        self.fill_system_message: Callable[[], str] | None = None
        self.look_up_names: Callable[[Any], None] | None = None
        """Called with the agent at each chat's start, to take the newest tools and schema of those names."""
        self.as_written = ""
        """The line and the body of the `%%agent` that defined it."""
        self.human_input_mode: HumanMode = "NEVER"
        self.stop_predicate: Callable[[HistoryItem], object] | None = None
        self.stop_phrases: tuple[str, ...] = ()
        self.reply_limits: dict[BaseAgent | None, int] = {}
        """The most automatic replies in a row, by partner. The limit under None holds for all partners."""
        self.code: CodeOptions | None = None
        self.sees_figures = False
        self.toolsets: list[Toolset] = []
        self.lazy_toolsets: list[LazyToolset] = []
        self.handoffs: dict[str, Callable[[], BaseAgent]] = {}
        """Finds each agent that it may pass the chat to, by the name of the tool that does so."""
        self._oversight = NO_OVERSIGHT
        self.recorded_tools: tuple[str, ...] = ()
        """The tools that a replay doesn't run."""
        self._own_tool_rounds = 0
        self.keeps_plan = False
        self.compactor: Compactor | None = None
        self.steps: list[ReplyStep | BuiltInStep] = ["stop", "tools", "code", "model"]
        self.middleware: dict[str, list[Middleware]] = {}
        """Functions that wrap its live effects, under "model", "tool", "code" or "person"."""
        self.usages: list[Usage] = []

    @property
    def oversight(self) -> Oversight:
        """Its guards, and the tools whose calls the person approves."""
        varied = self.state.varied.guards
        return replace(self._oversight, **varied) if varied else self._oversight

    @oversight.setter
    def oversight(self, rules: Oversight) -> None:
        self._oversight = rules

    @property
    def own_tool_rounds(self) -> int:
        """If above 0, it runs its model's tool calls itself, this many times in a turn at most."""
        return self._own_tool_rounds or (limits.TOOL_ROUNDS if self.state.varied.tools else 0)

    @own_tool_rounds.setter
    def own_tool_rounds(self, rounds: int) -> None:
        self._own_tool_rounds = rounds

    def for_one_call(self, name: str, system_message: str, model: ModelSettings) -> BaseAgent:
        """An agent with these settings, under this one's guards, whose calls count as this one's.

        Args:
            name: Its name.
            system_message: What its model is told first.
            model: Its model.
        """
        twin, state = BaseAgent(name, system_message, model), self.state
        twin.unsupported_parameters, twin.usages, twin.middleware = (
            self.unsupported_parameters,
            self.usages,
            {**self.middleware},
        )
        twin.oversight = replace(self.oversight, confirmed=())
        twin._state.dropped, twin._state.texts, twin._state.verdicts = state.dropped, state.texts, state.verdicts
        return twin

    def effect_fields(self, kind: str, partner: object) -> dict[str, Any]:
        """What an `Effect` takes from the agent that has it.

        Args:
            kind: "model", "tool", "code" or "person".
            partner: Whose conversation it is part of.
        """
        series = self.state.texts.setdefault(partner, TextSeries())
        return {"name": self.name, "series": series, "middleware": self.middleware.get(kind, ())}

    def set_human_input_mode(self, mode: str) -> None:
        """Sets when the person is asked.

        Args:
            mode: "never", "always" or "terminate", in any letter case.
        """
        if (upper := str(mode).upper()) not in get_args(HumanMode):
            raise UsageError(f'human_input_mode is "ALWAYS", "NEVER" or "TERMINATE", not {mode!r:.40}.')
        self.human_input_mode = cast("HumanMode", upper)

    def model_settings(self) -> ModelSettings | None:
        """None if it has no model."""
        return self._model_settings

    def available_tools(self, context: RunContext) -> list[Tool]:
        """The tools that its model is offered or that it runs, without handoffs and lazy toolsets.

        Args:
            context: The run, whose session keeps its toolsets open.
        """
        for toolset in (one for one in self.toolsets if not isinstance(one, ToolList)):
            context.run.session.keep_open(id(toolset), lambda: toolset)  # noqa: B023 - called at once
        listed = [tool for toolset in self.toolsets for tool in toolset.tools()]
        return [*listed, *([planning_tool()] if self.keeps_plan else [])]

    def lazy_tools(self, context: RunContext, taken: Collection[str]) -> list[Tool]:
        """Opens its lazy toolsets, and gives their tools.

        Args:
            context: The run, whose session keeps them open.
            taken: The names of its other tools.
        """
        taken = {*taken, *(name for service in self.lazy_toolsets for name in service.names)}
        return [tool for service in self.lazy_toolsets for tool in service.tools(context, taken)]

    @property
    def may_start_chats(self) -> bool:
        """Whether a tool or a custom reply of its own could bring in an agent that isn't in its chat."""
        return bool(self.own_tool_rounds or any(map(callable, self.own_steps())))

    def reply_limit(self, partner: BaseAgent | None, at_least: int = 0) -> int:
        """How many replies in a row it gives without a person.

        Args:
            partner: To whom.
            at_least: The chat's own length, which raises the default limit.
        """
        return self.reply_limits.get(partner, self.reply_limits.get(None, max(DEFAULT_REPLY_LIMIT, at_least)))

    def fallback_reply(self) -> Message | None:
        """What it says when none of its steps has anything to say. None ends the chat."""
        return Message(self.name, "", "auto")

    def answer_for_person(self) -> Callable[[str], str] | None:
        """A function that answers in the person's place, if there is one."""
        return None

    def own_steps(self) -> list[ReplyStep | BuiltInStep]:
        """The steps of its turn, in order."""
        return self.steps

    def begin_turn(self, context: RunContext, history: History) -> None:
        """Called once in each of its turns, before anything reads the history.

        Args:
            context: The run.
            history: What it remembers of this conversation.
        """

    def filtered(self, context: RunContext, history: History) -> History:
        """What it reads of a history, which may be shorter, for example. This runs before each model call.

        Args:
            context: The run.
            history: What it remembers of this conversation.
        """
        return history

    def as_sent(self, context: RunContext, message: Message, partner: BaseAgent) -> Message:
        """The message in the form in which the others get it.

        Args:
            context: The run.
            message: What it is about to say in a chat.
            partner: To whom.
        """
        return message

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"
