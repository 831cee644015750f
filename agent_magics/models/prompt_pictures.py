"""Pictures in a prompt.

While a prompt is laid out, a mark in its text stands for each picture. The finished prompt, which is also what is
stored, refers to a picture by its digest. Only the request that goes out holds the picture's data.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from agent_magics.core import limits
from agent_magics.core.messages import Message
from agent_magics.core.parts import Part, Picture, Text, pictures_in

SCHEME = "picture:"
NOT_SEEN = "(A picture was sent here, but you can't see pictures.)"
_LEFT_OUT = "(An older picture was here.)"
_SENT_BEFORE = "For reference, from the last message:"
_MARK = re.compile("\ufffc([0-9a-f]{32})\ufffc")


def marks(parts: Sequence[Part]) -> str:
    return "".join(f"\ufffc{picture.digest}\ufffc" for picture in pictures_in(parts))


def marked_text(message: Message) -> str:
    if not message.pictures:
        return message.content or ""
    content = (part for part in message.parts if isinstance(part, Text | Picture))
    return "".join(part.text if isinstance(part, Text) else marks([part]) for part in content)


def placed(messages: Sequence[dict[str, Any]], pictures: Mapping[str, Picture], *, sees: bool) -> None:
    """Turns picture marks into references. Pictures move to the next user message, the only role that takes them."""
    moved = ""
    for message in messages:
        if message["role"] == "user":
            message["content"], moved = (
                f"{_SENT_BEFORE}{moved}\n{message['content']}" if moved else message["content"],
                "",
            )
        elif message["content"] and (found := [mark[0] for mark in _MARK.finditer(message["content"])]):
            message["content"], moved = _MARK.sub("(a picture)", message["content"]), moved + "".join(found)
    shown = list(pictures)[-limits.PICTURES_IN_PROMPT :] if sees else []
    stand_in = _LEFT_OUT if sees else NOT_SEEN
    for message in (one for one in messages if one["role"] == "user"):
        text = _MARK.sub(lambda mark: mark[0] if mark[1] in shown else f"\n{stand_in}\n", message["content"])
        message["content"] = list(_blocks(text)) if _MARK.search(text) else text


def note_on_left_out(pictures: Mapping[str, Picture], speaker: str) -> str:
    """A notice that older pictures aren't sent, though the cards show them all. Empty if all are sent."""
    most = limits.PICTURES_IN_PROMPT
    note = f"This chat has over {most} pictures, and {speaker} is sent only the last {most}. Put fewer in one chat."
    return note if len(pictures) > most else ""


def _blocks(text: str) -> Iterator[dict[str, Any]]:
    for place, piece in enumerate(_MARK.split(text)):
        if place % 2:
            yield {"type": "image_url", "image_url": {"url": SCHEME + piece}}
        elif piece.strip():
            yield {"type": "text", "text": piece}


def with_data(prompt: str, pictures: Mapping[str, Picture]) -> str:
    if not pictures:
        return prompt
    messages = json.loads(prompt)
    for blocks in (message["content"] for message in messages if isinstance(message["content"], list)):
        for source in (block["image_url"] for block in blocks if block["type"] == "image_url"):
            source["url"] = pictures[source["url"].removeprefix(SCHEME)].data_url
    return to_json(messages).decode()


def text_of(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    """The text of a message's content in a finished prompt."""
    return (
        content or ""
        if isinstance(content, str | None)
        else "".join(block.get("text", " (a picture) ") for block in content)
    )
