"""`%%agent` and `%agents`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Manager
from agent_magics.api import warm_up
from agent_magics.api.session import the_session
from agent_magics.commands.magics import values
from agent_magics.commands.magics.options import MAGICS, identifier
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.messages import SCRIPTED
from agent_magics.core.redaction import clean
from agent_magics.display import frontend, html
from agent_magics.models import config
from agent_magics.runtime.oversight import Guard

_GUARDS = {"guard": "--guard", "guard_input": "--guard-input", "guard_tool": "--guard-tool"}


def agents_by_variable(kinds: Any = BaseAgent) -> dict[str, Any]:
    return {name: value for name in values.visible_names() if isinstance(value := values.namespace()[name], kinds)}


def find_agent(name: str) -> BaseAgent:
    """The agent that has this variable, or else this shown name."""
    known = agents_by_variable()
    found = values.variable(name, name, "agent") if "." in name or "[" in name else values.namespace().get(name)
    namesakes = {agent for agent in known.values() if agent.name == name}
    if isinstance(found, BaseAgent) or len(namesakes) == 1:
        return found if isinstance(found, BaseAgent) else namesakes.pop()
    if hasattr(found, "hubs"):
        raise UsageError(f"{name} is an AgentScope agent. Call it with await, or define one with %%agent.")
    if found is not None:
        raise UsageError(f"{name} is a {type(found).__name__}, not an agent. Define one with %%agent.")
    hint = suggestion(name, known) or " Define it first with %%agent or, if it is message text, move it down a line."
    raise UsageError(f"No agent named {name!r:.60}.{hint}")


def agent(line: str, cell: str | None) -> None:
    options = MAGICS["agent"].parse(line)
    variable = _variable_name(options.names)
    body = (cell or "").strip("\r\n")
    limits.check_message(body, "The system message")
    new = _build(variable, options, body.strip() and body)
    new.as_written, old = clean(f"{line}\n{body}"), values.namespace().get(variable)
    if isinstance(old, ConversableAgent) and not isinstance(old, Manager):
        old.take_definition(new)
        new = old
    values.namespace()[variable] = new
    frontend.show(_card(variable, new, body))
    if new.model_settings() and not the_session().replay:
        warm_up.after_this_cell(frontend.shell())
    if old is not None and not isinstance(old, BaseAgent):
        print(f"{variable} was a {type(old).__name__}, and is now this agent. To have both, give one another name.")


def _variable_name(names: list[str]) -> str:
    if len(names) != 1:
        raise UsageError('%%agent takes one name, as in: %%agent poet. Quote values with spaces: --name "The poet".')
    try:
        return identifier(names[0])
    except ValueError as expected:
        raise UsageError(f'{names[0]!r:.60} must be {expected}. For any shown name, add --name "TEXT".') from None


def _build(variable: str, options: SimpleNamespace, body: str) -> ConversableAgent:
    """The options go to `Agent.define`, with the notebook's values in place of their names."""
    new, given = ConversableAgent(options.name or variable), {**vars(options)}
    del given["name"], given["names"]
    given |= {name: _guards(given[name], flag) for name, flag in _GUARDS.items()}
    given |= {"tools": (tools := _tools(options.tools)), "schema": (schema := _variable(options.schema, "--schema"))}
    given["llm_config"] = _variable(options.llm_config, "--llm-config")
    if not isinstance(given["llm_config"], Mapping | list | None):
        kind = type(given["llm_config"]).__name__
        raise UsageError(f"--llm-config needs a dict or a config list, and {options.llm_config} is a {kind}.")
    given["handoff"] = {name: functools.partial(_handoff_target, new.name, name) for name in options.handoff}
    if options.share:
        given["share"] = lambda: {name: values.variable(name, "--share") for name in options.share}
    new.define(body, **given)
    new.defined_tools, template = frozenset(new.function_map), new.system_message
    new.look_up_names = _NameLookUp(options, tools, schema)
    if values.has_placeholder(template) and not options.raw:
        new.fill_system_message = lambda: values.fill(template)
        with contextlib.suppress(UsageError):  # its variables need exist only when a chat starts
            new.update_system_message(new.fill_system_message())
        new.state.is_template = True
    return new


def _variable(name: str | None, flag: str) -> Any:
    return values.variable(name, flag) if name else None


def _tools(names: Sequence[str]) -> dict[Any, Any]:
    """The tools by name. Those in a list have names of their own, so they stand under numbers."""
    tools: dict[Any, Any] = {}
    for name in dict.fromkeys(names):
        found = values.variable(name, "--tools", "function")
        tools |= (
            dict(enumerate(found, len(tools))) if isinstance(found, list | tuple) else {name.rpartition(".")[2]: found}
        )
    return tools


def _guards(names: Sequence[str], flag: str) -> list[Guard]:
    def finder(name: str) -> Callable[[], Any]:
        latest = values.variable(name, flag, "function")

        def find() -> Any:
            nonlocal latest
            with contextlib.suppress(UsageError):  # a guard stays in force when its variable is deleted or reused
                found = values.variable(name, flag, "function")
                latest = found if callable(found) and _own_name(found) == _own_name(latest) else latest
            return latest

        return find

    return [Guard(name, finder(name)) for name in names]


@dataclass
class _NameLookUp:
    """Gives an agent the newest tools and schema of the names on its line, so an edited `def` needs no `%agent`."""

    options: SimpleNamespace
    tools: dict[Any, Any]
    schema: Any

    def __call__(self, agent: ConversableAgent) -> None:
        try:
            tools, schema = _tools(self.options.tools), _variable(self.options.schema, "--schema")
        except UsageError:  # a variable is gone, and the agent keeps what it had
            return
        newest = {_own_name(tool): tool for tool in tools.values()}
        for key, old in self.tools.items():
            if (new := newest.get(_own_name(old), old)) is not old and _own_name(old):
                agent.equip(tools={key: new})
                self.tools[key] = new
        if schema is not self.schema and _own_name(schema) == _own_name(self.schema) and agent.llm_config:
            agent.llm_config["response_format"] = self.schema = schema


def _own_name(value: Any) -> str | None:
    """A variable that now holds something of another name was reused, and not defined again."""
    return getattr(value, "__name__", None) or (getattr(value, "name", None) if callable(value) else None)


def _handoff_target(giver: str, name: str) -> BaseAgent:
    try:
        return find_agent(name)
    except UsageError:
        hint = suggestion(name, agents_by_variable()) or " Define it with %%agent."
        raise UsageError(f"{giver} hands off to {name!r:.60}, which is no agent.{hint}") from None


def _model_name(model: config.ModelSettings | None) -> str:
    if model is None or model.spec == SCRIPTED:
        return SCRIPTED if model else "no model"
    settings = the_session().settings
    if named := settings.get("override") or model.spec or settings.get("model"):
        return str(named)
    if not the_session().replay:  # which needs no model, and so must not have Colab ask about its secrets
        from agent_magics.models.endpoints import default_label

        with contextlib.suppress(UsageError):  # the first chat reports a config file that can't be read
            return default_label(settings)
    return "default model"


def _traits(agent: BaseAgent) -> list[str]:
    model = agent.model_settings() or config.ModelSettings()
    tools = [*(model.tool_names or getattr(agent, "function_map", [])), *getattr(agent, "agent_tools", [])]
    lists = {
        "tools:": tools,
        "hands off to": [name.removeprefix("transfer_to_") for name in agent.handoffs],
        "you approve:": agent.oversight.confirmed,
        "guards:": [guard.name for guard in agent.oversight.guards],
        "input guards:": [guard.name for guard in agent.oversight.input_guards],
        "tool guards:": [guard.name for guard in agent.oversight.tool_guards],
        "not run in a replay:": agent.recorded_tools,
    }
    traits = [
        {"ALWAYS": "you answer for it", "TERMINATE": "asks you at the end"}.get(agent.human_input_mode),
        model.reasoning and f"reasoning {model.reasoning}",
        agent.code and "runs code",
        agent.sees_figures and "sees its figures",
        agent.keeps_plan and "keeps a plan",
        agent.compactor and f"compacts at {agent.compactor.tokens:,} tokens",
        *(service.about for service in agent.lazy_toolsets),
        *(f"{label} {', '.join(names)}" for label, names in lists.items() if names),
        isinstance(model.response_format, type) and f"replies as {model.response_format.__name__}",
        *(f"stops on “{phrase}”" for phrase in agent.stop_phrases),
    ]
    return [trait for trait in traits if isinstance(trait, str)]


def _card(variable: str, agent: ConversableAgent, body: str) -> html.Card:
    facts = [f"as {variable}"] if variable != agent.name else []
    facts += [_model_name(agent.model_settings()), *_traits(agent)]
    if prompts.ASSISTANT in agent.system_message:
        facts.append("built-in system message")
    line, written = clean(" · ".join(facts)), one_line(prompts.written_by_user(agent.system_message), 240)
    inner = f"{html.speaker(agent.name)} {html.quiet(line)}" + (f"<br>{html.escape(written)}" if body else "")
    return html.Card(html.framed(inner, html.colour(agent.name)), html.printable(f"Agent {agent.name} ({line})"))


def agents(line: str, cell: None) -> None:
    from agent_magics.compat.agentscope.agent import ReActAgent
    from agent_magics.display.words import dollars

    if MAGICS["agents"].parse(line).names:
        raise UsageError("%agents takes no names. To define an agent, use %agent.")
    rows = []
    for variable, found in agents_by_variable((BaseAgent, ReActAgent)).items():
        is_classic = isinstance(found, BaseAgent)
        model = _model_name(found.model_settings() if is_classic else found.model.model_settings())
        tokens = sum(usage.prompt_tokens + usage.completion_tokens for usage in found.usages)
        traits = ", ".join(_traits(found) if is_classic else [])
        rows.append(
            [variable, found.name, clean(model), clean(traits), len(found.usages), f"{tokens:,}", dollars(found.usages)]
        )
    if rows:
        frontend.show(html.table(["Variable", "Name", "Model", "Does", "Calls", "Tokens", "Cost"], rows))
    else:
        print("There are no agents yet. Define one with %%agent NAME.")
