"""Classic AutoGen's retrieval agent, on the search that `--docs` uses."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api import equipment
from agent_magics.api.calls import opened
from agent_magics.api.message_dicts import Messages
from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.session import ignore, notify, the_session
from agent_magics.compat.autogen.agents import AssistantAgent, UserProxyAgent
from agent_magics.compat.autogen.code_utils import content_str
from agent_magics.core.errors import UsageError
from agent_magics.core.parts import Passage
from agent_magics.sandbox.blocks import find_blocks
from agent_magics.tools.document_search import DocumentSearch
from agent_magics.tools.searching import MOST_PASSAGES, as_result

RetrieveAssistantAgent = AssistantAgent
TEXT_FORMATS = ["txt", "rst", "tex", "csv", "tsv", "py", "md", "html", "ipynb", "docx", "pdf"]
_MORE = "UPDATE CONTEXT"
_TASKS = {
    "default": "Answer the question from the passages below, and name your source.",
    "qa": "Answer the question from the passages below, in as few words as will do.",
    "code": "Answer the question from the passages below. Put any code in a fenced block that names its language.",
}
_ASK = f"If they don't hold the answer, say only {_MORE}.\n\nQuestion: {{input_question}}\n\n{{input_context}}"
_MOST_SEARCHED = 500


class RetrieveUserProxyAgent(UserProxyAgent):
    """Opens a chat with the passages that fit a problem, and sends the next ones when it is asked for more."""

    def __init__(
        self,
        name: str = "RetrieveChatAgent",
        human_input_mode: str = "ALWAYS",
        is_termination_msg: Any = None,
        retrieve_config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        stops = is_termination_msg or self._is_answer
        super().__init__(name, human_input_mode=human_input_mode, is_termination_msg=stops, **options)
        rest = dict(retrieve_config or {})
        paths = [os.fspath(one) for one in equipment.listed(rest.pop("docs_path", None))]
        task = str(rest.pop("task", "default"))
        if not paths or any(path.startswith(("http://", "https://")) for path in paths):
            raise UsageError('retrieve_config needs a "docs_path" of files or folders. Download any web page first.')
        if task.lower() not in _TASKS:
            raise UsageError(f'"task" is one of {", ".join(_TASKS)}, not {task!r:.40}.')
        self._documents = DocumentSearch(paths)
        self.customized_prompt = rest.pop("customized_prompt", None) or f"{_TASKS[task.lower()]} {_ASK}"
        self.customized_answer_prefix = rest.pop("customized_answer_prefix", "").upper()
        self.update_context = rest.pop("update_context", True)
        ignore("retrieve_config", [key for key, value in rest.items() if value is not None])
        self.problem, self.n_results, self._needed_text = "", MOST_PASSAGES, ""
        self.register_reply(BaseAgent, RetrieveUserProxyAgent._send_more, position=2)

    @staticmethod
    def message_generator(
        sender: RetrieveUserProxyAgent, recipient: BaseAgent | None, context: Mapping[str, Any]
    ) -> str:
        if not context.get("problem"):
            raise UsageError('Give the question as problem="...", beside message=agent.message_generator.')
        sender.problem, sender._needed_text = context["problem"], context.get("search_string", "")
        sender.n_results = context.get("n_results", MOST_PASSAGES)
        return sender._with_passages(already_sent="")

    def _with_passages(self, already_sent: str) -> str:
        with opened() as context:
            found = self._documents.searcher(context).find(context, self.problem, _MOST_SEARCHED)
        new: list[Passage] = [one for one in found if self._needed_text in one.text and one.text not in already_sent]
        if not (chosen := new[: self.n_results]):
            notify(f"No {'further ' if already_sent else ''}passage fits the question, so the chat ends.")
            return "TERMINATE"
        PictureTags(the_session()).written_by_others(as_result(chosen).content)
        sources = list(dict.fromkeys(one.source for one in chosen))
        fields = {"input_question": self.problem, "input_context": as_result(chosen).content, "input_sources": sources}
        try:
            return str(self.customized_prompt.format(**fields))
        except (LookupError, ValueError) as error:
            raise UsageError(
                f"customized_prompt can't be filled in ({error}). It may hold {{input_question}}, {{input_context}} "
                "and {input_sources}. Write any other brace twice."
            ) from None

    def _wants_more(self, text: str) -> bool:
        return _MORE in text.upper() or self.customized_answer_prefix not in text.upper()

    def _is_answer(self, message: Mapping[str, Any]) -> bool:
        text = content_str(message.get("content"))
        return bool(text) and not (self._wants_more(text) or find_blocks(text))

    def _send_more(self, messages: Messages, sender: BaseAgent | None, config: Any) -> tuple[bool, str | None]:
        if not (self.update_context and self.problem and self._wants_more(content_str(messages[-1].get("content")))):
            return False, None
        return True, self._with_passages("\n".join(content_str(one.get("content")) for one in messages))
