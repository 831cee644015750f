"""Who wrote each `<img ADDRESS>` tag. Only the user's may make the kernel read a file or fetch an address.

Text travels: a program may put a model's reply, or a passage, into a message of its own. So a tag is known by its
address, and belongs to whoever wrote it first in this kernel, unless the user has since typed it themselves.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator

from agent_magics.core.chat_log import AS_TOOL, Answer, CallRecord, ChatLog
from agent_magics.core.events import ChatStarted, Notification, StepFinished
from agent_magics.core.messages import Message, Reply
from agent_magics.runtime.session import Session

TAG = re.compile(r"""<img\s+(?:src\s*=\s*)?(?:"([^"<>]+)"[^<>]*|'([^'<>]+)'[^<>]*|([^<>"']+))>""")
USERS_SOURCES = ("opening", "human", "given")


def address_in(tag: re.Match[str]) -> str:
    return (tag[1] or tag[2] or tag[3]).strip()


def _addresses(text: str | None) -> Iterator[str]:
    return map(address_in, TAG.finditer(text or ""))


class PictureTags:
    def __init__(self, session: Session) -> None:
        self._is_users = session.picture_tags

    def is_users(self, address: str) -> bool:
        return self._is_users.get(address, True)

    def typed(self, text: str) -> None:
        self._is_users |= dict.fromkeys(_addresses(text), True)

    def written_by_others(self, *texts: str | None) -> None:
        for address in (address for text in texts for form in _spellings(text or "") for address in _addresses(form)):
            self._is_users.setdefault(address, False)

    def loaded(self, log: ChatLog) -> None:
        """Anyone may have written a recording, so none of it is the user's."""
        for message in log.messages:
            self._said_by_others(message)
        self.written_by_others(str(log.summary))

    def _continued(self, log: ChatLog) -> None:
        """What a chat's agents remembered at its start. In a loaded chat that is read only now."""
        for item in (item for history in log.memories.values() for item in history):
            self._said_by_others(item.message)

    def __call__(self, news: Notification) -> None:
        """Listens to a run."""
        match news:
            case ChatStarted(log) if log.continues or log.fork_of:
                self._continued(log)
            case StepFinished(_, CallRecord(outcome=Answer() as answer)):
                (self.written_by_others if answer.by == "recorded" else self.typed)(answer.text)
            case StepFinished(_, CallRecord(outcome=Reply() as reply)):
                self.written_by_others(reply.content, *(call.arguments for call in reply.tool_calls))
            case StepFinished(log, Message() as message):
                self.written_by_others(*(carried.text for carried in message.carried))
                if message.source not in USERS_SOURCES or log.label == AS_TOOL:
                    self._said_by_others(message)
                else:
                    for address in _addresses(message.own_text):
                        self._is_users.setdefault(address, True)

    def _said_by_others(self, message: Message) -> None:
        self.written_by_others(message.content, *(result.content for result in message.tool_results))


def _spellings(text: str) -> Iterator[str]:
    """The text and, if it is JSON with escapes, its strings as a program would get them."""
    yield text
    if "\\" in text and text.lstrip().startswith(("{", "[")):
        for literal in re.findall(r'"(?:[^"\\]|\\.)*+"', text):
            with contextlib.suppress(ValueError):
                yield json.loads(literal, strict=False)
