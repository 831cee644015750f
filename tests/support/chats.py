import os
from pathlib import Path

from agent_magics.api.session import the_session
from agent_magics.models.config import parse
from agent_magics.models.endpoints import resolve


def said(result):
    return [message.content for message in result.messages]


def speakers(result):
    return [message.name for message in result.messages]


def python(code):
    return f"```python\n{code}\n```"


def ask(agent, text="Hello"):
    return agent.generate_reply([{"role": "user", "content": text}])


def endpoint_of(llm_config):
    return resolve(parse(llm_config), the_session().settings, print).endpoints[0]


def results(chat):
    return [result for message in chat.messages for result in message.tool_results]


def everything_stored(*folders):
    """The bytes of every file under the working folder, the journal's and any others."""
    roots = (Path.cwd(), os.environ["AGENT_MAGICS_JOURNAL"], *folders)
    return b"".join(file.read_bytes() for root in roots for file in Path(root).rglob("*") if file.is_file())
