"""`%%agent` and `%agents`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import Agent
from agent_magics.agents.code_options import CodeOptions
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
from agent_magics.sandbox.workdir import check_work_dir

_CODE_OPTIONS = ("code", "work_dir", "timeout", "network", "stateful", "files", "share", "get")
_TOOL_OPTIONS = ("tools", "handoff", "mcp", "docs", "memory")
_MODEL_OPTIONS = ("model", "llm_config", "temperature", "max_tokens", "reasoning", "see", "schema", *_TOOL_OPTIONS)


def agents_by_variable(kinds: Any = Agent) -> dict[str, Any]:
    return {name: value for name in values.visible_names() if isinstance(value := values.namespace()[name], kinds)}


def find_agent(name: str) -> Agent:
    """By its variable, or else by its shown name."""
    known = agents_by_variable()
    found = values.variable(name, name, "agent") if "." in name or "[" in name else values.namespace().get(name)
    namesakes = {agent for agent in known.values() if agent.name == name}
    if isinstance(found, Agent) or len(namesakes) == 1:
        return found if isinstance(found, Agent) else namesakes.pop()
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
    built_in = prompts.ASSISTANT if options.assistant else ""
    new = _build(variable, options, "\n\n".join(filter(None, [built_in, body.strip() and body])))
    new.as_written, old = clean(f"{line}\n{body}"), values.namespace().get(variable)
    if isinstance(old, ConversableAgent) and not isinstance(old, Manager):
        old.take_definition(new)
        new = old
    values.namespace()[variable] = new
    frontend.show(_card(variable, new, body))
    if new.model_settings() and not the_session().replay:
        warm_up.after_this_cell(frontend.shell())
    if old is not None and not isinstance(old, Agent):
        print(f"{variable} was a {type(old).__name__}, and is now this agent. To have both, give one another name.")


def _variable_name(names: list[str]) -> str:
    if len(names) != 1:
        raise UsageError('%%agent takes one name, as in: %%agent poet. Quote values with spaces: --name "The poet".')
    try:
        return identifier(names[0])
    except ValueError as expected:
        raise UsageError(f'{names[0]!r:.60} must be {expected}. For any shown name, add --name "TEXT".') from None


def _build(variable: str, options: SimpleNamespace, system_message: str) -> ConversableAgent:
    new = ConversableAgent(
        options.name or variable,
        system_message,
        max_consecutive_auto_reply=options.max_replies,
        human_input_mode=options.human or ("always" if options.user else "never"),
        llm_config=_llm_config(options),
        default_auto_reply=options.auto_reply or "",
    )
    if values.has_placeholder(system_message) and not options.raw:
        new.fill_system_message = lambda: values.fill(system_message)
        with contextlib.suppress(UsageError):  # its variables need exist only when a chat starts
            new.update_system_message(new.fill_system_message())
        new.state.is_template = True
    new.stop_phrases = tuple(options.stop_on)
    if any(getattr(options, name) for name in _CODE_OPTIONS):
        new.code = _code_options(options)
    _equip(new, options)
    roles = {"A person.": options.user, "Runs code.": new.code, "Solves tasks with code.": options.assistant}
    role = next((text for text, applies in roles.items() if applies), "")
    new.description = options.description or ("" if prompts.written_by_user(system_message) else role)
    return new


def _equip(new: ConversableAgent, options: SimpleNamespace) -> None:
    if options.user and options.guard:
        raise UsageError("--guard never changes what you type. To check that, give your partner --guard-input.")
    for name in dict.fromkeys(options.tools):
        tools = values.variable(name, "--tools", "function")
        new.equip(tools=tools if isinstance(tools, list | tuple) else {name.rpartition(".")[2]: tools})
    new.equip(
        handoff={name: functools.partial(_handoff_target, new.name, name) for name in options.handoff},
        guard={name: values.variable(name, "--guard", "function") for name in options.guard},
        guard_input={name: values.variable(name, "--guard-input", "function") for name in options.guard_input},
        **{name: getattr(options, name) for name in ("mcp", "docs", "memory", "confirm", "see", "tool_rounds")},
    )
    new.defined_tools = frozenset(new.function_map)


def _handoff_target(giver: str, name: str) -> Agent:
    try:
        return find_agent(name)
    except UsageError:
        hint = suggestion(name, agents_by_variable()) or " Define it with %%agent."
        raise UsageError(f"{giver} hands off to {name!r:.60}, which is no agent.{hint}") from None


def _llm_config(options: SimpleNamespace) -> Any:
    given = [
        f"--{name.replace('_', '-')}"
        for name in _MODEL_OPTIONS
        if getattr(options, name) not in (None, []) and getattr(options, name) is not False
    ]
    if options.no_model or options.user:
        if given:
            raise UsageError(
                f"{given[0]} needs a model, and {'--user' if options.user else '--no-model'} means none. Drop one."
            )
        return False
    if options.model and options.llm_config:
        raise UsageError("--model and --llm-config both name the model. Drop one.")
    given_config = values.variable(options.llm_config, "--llm-config") if options.llm_config else {}
    if not isinstance(given_config, Mapping | list):
        kind = type(given_config).__name__
        raise UsageError(f"--llm-config needs a dict or a config list, and {options.llm_config} is a {kind}.")
    if options.model:
        from agent_magics.models.endpoints import entry_for

        given_config = entry_for(options.model)
    schema = values.variable(options.schema, "--schema") if options.schema else None
    if options.schema:
        from agent_magics.agents.reply_schema import ReplySchema

        ReplySchema(schema)
    model = config.parse(given_config)
    assert model
    passed_on = {name: getattr(options, name) for name in ("temperature", "max_tokens", "reasoning")}
    return model.with_options(**passed_on, response_format=schema).as_llm_config()


def _code_options(options: SimpleNamespace) -> CodeOptions:
    return CodeOptions(
        work_dir=check_work_dir(options.work_dir) if options.work_dir else None,
        timeout=options.timeout or 60,
        network=options.network,
        stateful=options.stateful,
        fresh_dir=True,
        files=tuple(options.files),
        share=lambda: {name: values.variable(name, "--share") for name in options.share},
        get=tuple(options.get),
        namespace=values.namespace,
    )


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


def _traits(agent: Agent) -> list[str]:
    model = agent.model_settings() or config.ModelSettings()
    tools = [*(model.tool_names or getattr(agent, "function_map", [])), *agent.agent_tools]
    lists = {
        "tools:": tools,
        "hands off to": [name.removeprefix("transfer_to_") for name in agent.handoffs],
        "you approve:": agent.confirmed_tools,
        "guards:": [guard.name for guard in agent.guards],
        "input guards:": [guard.name for guard in agent.input_guards],
    }
    traits = [
        {"ALWAYS": "you answer for it", "TERMINATE": "asks you at the end"}.get(agent.human_input_mode),
        model.reasoning and f"reasoning {model.reasoning}",
        agent.code and "runs code",
        agent.sees_figures and "sees its figures",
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
    for variable, found in agents_by_variable((Agent, ReActAgent)).items():
        is_classic = isinstance(found, Agent)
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
