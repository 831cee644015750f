"""The layout of format 1. It never changes. Where it refers to a text, a blob or a reply, it gives its index."""

from typing import Literal

from pydantic_core import core_schema

from agent_magics.core.chat_log import StopReason
from agent_magics.core.messages import Origin, Source
from agent_magics.storage.codecs import (
    BOOL,
    COUNT,
    DAY,
    INT,
    STR,
    Codec,
    amount,
    either,
    list_of,
    nullable,
    plain,
    word,
)

TOOL_CALL = plain(id=STR, name=STR, arguments=STR)
REPLY = plain(
    content=nullable(STR),
    tool_calls=list_of(TOOL_CALL),
    reasoning=STR,
    truncated=BOOL,
    echo=STR,
    prompt=nullable(COUNT),
    model=STR,
    prompt_tokens=COUNT,
    completion_tokens=COUNT,
    cost=nullable(amount()),
    origin=word(Origin),
)
FILE = plain(name=STR, size=COUNT, data=nullable(COUNT))
CODE_RUN = plain(
    exit_code=INT, outputs=list_of(STR), files=list_of(FILE), hints=list_of(STR), isolated=BOOL, values=STR
)
MESSAGE = plain(
    name=STR,
    content=nullable(STR),
    source=word(Source),
    recipient=STR,
    metadata=STR,
    tool_calls=list_of(TOOL_CALL),
    tool_results=list_of(plain(call_id=STR, name=STR, content=STR)),
    code=nullable(COUNT),
    reply=nullable(COUNT),
    origin=word(Origin),
    aside=BOOL,
)
STEP = plain(
    kind=word(Literal["reply", "summary", "speaker", "code", "answer", "pick"]),
    agent=STR,
    question=COUNT,
    outcome=either(index=COUNT, answer=STR),
)
_NESTED_CHAT = Codec(core_schema.definition_reference_schema("chat"))
CHAT = plain(
    title=STR,
    is_chat=BOOL,
    silent=BOOL,
    trail=list_of(either(message=MESSAGE, chat=_NESTED_CHAT)),
    steps=list_of(COUNT),
    history=STR,
    human_input=list_of(STR),
    summary=STR,
    stop_reason=word(StopReason),
    detail=STR,
    turns=COUNT,
    seconds=amount(),
    item=STR,
)
RECORDING = plain(
    format=INT,
    day=DAY,
    texts=list_of(plain(base=nullable(COUNT), keep=COUNT, add=STR)),
    blobs=list_of(STR),
    replies=list_of(REPLY),
    code_runs=list_of(CODE_RUN),
    steps=list_of(STEP),
    chats=list_of(CHAT),
)
SCHEMA = core_schema.definitions_schema(RECORDING.schema, [{**CHAT.schema, "ref": "chat"}])
