"""Classic AutoGen's `<img ADDRESS>` tags, and the agents that read them."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agent_magics.api.message_dicts import Messages, as_items, dicts_of
from agent_magics.api.picture_tags import TAG, USERS_SOURCES, PictureTags, address_in
from agent_magics.api.session import notify, the_session
from agent_magics.compat.autogen.agent_turns import LAST, STATE
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.compat.autogen.client import OpenAIWrapper
from agent_magics.compat.autogen.contrib.transforms import AgentCapability
from agent_magics.core import pictures
from agent_magics.core.content import as_blocks, read_content
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.parts import Picture, Text, pictures_in
from agent_magics.runtime.context import RunContext

_DESCRIBE = "Describe this picture for somebody who can't see it. Include any text in it."


def _with_pictures(text: str) -> list[Text | Picture]:
    parts: list[Text | Picture] = []
    end = 0
    for tag in TAG.finditer(text):
        if PictureTags(the_session()).is_users(address := address_in(tag)):
            parts += [Text(text[end : tag.start()]), pictures.from_address(address)]
            end = tag.end()
        else:
            notify(
                f"{one_line(tag[0], 80)} came from a model, a tool, a document or a variable, so it stays text. "
                "To show that picture, attach it."
            )
    return [*parts, Text(text[end:])]


def _read_tags(history: History) -> None:
    """Each is read once, since its file may be written again."""

    def read(item: HistoryItem) -> HistoryItem:
        message = item.message
        if message.source not in USERS_SOURCES or message.pictures or not TAG.search(message.own_text):
            return item
        if not pictures_in(own := _with_pictures(message.own_text)):
            return item
        parts = (*own, Text((message.content or "")[len(message.own_text) :]))
        seen = message.with_new_id(content=None, parts=tuple(part for part in parts if part != Text("")))
        return replace(item, message=seen, given="")

    items = [read(item) for item in history.items]
    if any(new is not old for new, old in zip(items, history.items, strict=True)):
        history.replace(items)


class MultimodalConversableAgent(ConversableAgent):
    """Its model is sent the picture in place of each `<img ADDRESS>` that the user wrote."""

    def begin_turn(self, context: RunContext, history: History) -> None:
        _read_tags(history)
        super().begin_turn(context, history)


class VisionCapability(AgentCapability):
    """For an agent whose model can't see: another model describes each picture in the message that it answers."""

    def __init__(
        self,
        lmm_config: Any,
        description_prompt: str = _DESCRIBE,
        custom_caption_func: Callable[[str, Any, OpenAIWrapper | None], str] | None = None,
    ) -> None:
        if not (lmm_config or custom_caption_func):
            raise UsageError("VisionCapability needs the config of a model that sees, or a custom_caption_func.")
        self._client = OpenAIWrapper(**lmm_config) if lmm_config else None
        self._prompt, self._own_caption = description_prompt, custom_caption_func

    def add_to_agent(self, agent: ConversableAgent) -> None:
        agent.register_hook(STATE, self._read_last_tags)
        agent.register_hook(LAST, self.process_last_received_message)

    @staticmethod
    def _read_last_tags(agent: ConversableAgent, messages: Messages) -> None:
        last = History(as_items(messages[-1:]))
        _read_tags(last)
        messages[-1:] = dicts_of(last)

    def process_last_received_message(self, content: str | list[Any]) -> str:
        parts = read_content(content)
        return "".join(one.text if isinstance(one, Text) else f"[A picture: {self._caption(one)}]" for one in parts)

    def _caption(self, picture: Picture) -> str:
        if self._own_caption:
            return self._own_caption(picture.data_url, get_pil_image(picture), self._client)
        assert self._client
        response = self._client.create([{"role": "user", "content": [self._prompt, picture]}])
        return response.choices[0].message.content or ""


def _picture(image: Any) -> Picture:
    return pictures.from_value(image) if pictures.is_picture(image) else pictures.from_address(str(image).strip("\"'"))


def get_pil_image(image_file: Any) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(_picture(image_file).data)).convert("RGB")


def get_image_data(image_file: Any, use_b64: bool = True) -> str | bytes:
    data = _picture(image_file).data
    return base64.b64encode(data).decode() if use_b64 else data


def pil_to_data_uri(image: Any) -> str:
    return _picture(image).data_url


def gpt4v_formatter(prompt: str) -> list[dict[str, Any]]:
    return as_blocks(tuple(_with_pictures(prompt)))
