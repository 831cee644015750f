"""The records of formats 2 and 3, as `docs/recordings.md` describes them. Released files must keep opening.

A `Shape` names a class, its records' "type" and their fields. An attribute that isn't listed isn't stored.
"""

from typing import Literal

from pydantic_core import core_schema

from agent_magics.core import limits
from agent_magics.core.changes import FileChange, Splice
from agent_magics.core.chat_log import (
    Answer,
    AnsweredBy,
    CallKind,
    CallRecord,
    CellMark,
    ChatLog,
    ChatSetup,
    StopReason,
)
from agent_magics.core.messages import (
    Attached,
    Carried,
    CodeRun,
    Compaction,
    Message,
    Origin,
    Reply,
    Shown,
    Source,
    Usage,
    Verdict,
)
from agent_magics.core.parts import File, Passage, Picture, PlanStep, Reasoning, StepStatus, Text, ToolCall, ToolResult
from agent_magics.core.trials import ItemTable, Trial
from agent_magics.storage import checks
from agent_magics.storage.codecs import (
    BOOL,
    COUNT,
    DAY,
    INT,
    STR,
    Codec,
    Field,
    Shape,
    added,
    amount,
    as_json,
    by_hand,
    checked,
    either,
    id_of,
    inline,
    list_of,
    nullable,
    one_of,
    optional,
    plain,
    word,
)
from agent_magics.storage.content_writer import ContentWriter
from agent_magics.storage.contents import Contents

ID = STR
TEXT_ID = Codec(ID.schema, ContentWriter.text, Contents.text)
BLOB_ID = Codec(ID.schema, ContentWriter.blob, Contents.blob)
TABLE_ID = Codec(
    ID.schema,
    lambda contents, table: contents.text(table.stored),
    lambda contents, text: ItemTable(contents.text(text)),
)
STR_OR_MISSING = optional(STR, omit_if=lambda text: text is None)
OBJECT_TEXT = checked(STR, lambda text: checks.json_value(text or "{}", dict))

# The parts of a message
PICTURE = Shape(
    Picture,
    "picture",
    media_type=word(Literal["image/png", "image/jpeg"]),
    blob=Field(BLOB_ID, "data"),
    fingerprint=added(STR),
)
FILE = Shape(File, "file", name=STR, size=COUNT, blob=Field(nullable(BLOB_ID), "data"))
TOOL_CALL = Shape(
    ToolCall, "tool_call", id=STR, name=STR, arguments=STR, guards=optional(list_of(STR)), blocked=optional(STR)
)
FILE_CHANGE = Shape(
    FileChange,
    path=STR,
    before=STR,
    after=STR,
    splices=list_of(Shape(Splice, start=COUNT, end=COUNT, blob=Field(BLOB_ID, "data"))),
    diff=STR,
    is_test=BOOL,
)
TOOL_RESULT = Shape(
    ToolResult,
    "tool_result",
    call_id=STR,
    name=STR,
    content=STR,
    is_error=BOOL,
    attachments=list_of(one_of(PICTURE, FILE)),
    handoff=nullable(STR),
    passages=optional(list_of(Shape(Passage, source=STR, text=STR))),
    note=optional(STR),
    has_effect=optional(BOOL),
    inputs=optional(list_of(STR)),
    key=optional(STR),
    arguments=optional(STR),
    plan=optional(list_of(Shape(PlanStep, text=STR, status=word(StepStatus)))),
    changes=optional(list_of(FILE_CHANGE)),
    links=optional(list_of(STR)),
    pages=optional(list_of(STR)),
)
TEXT_PART = Shape(Text, "text", text=STR, key=STR_OR_MISSING)
PART = one_of(TEXT_PART, Shape(Reasoning, "reasoning", text=STR), PICTURE, FILE, TOOL_CALL, TOOL_RESULT)

CARRIED = Shape(Carried, source=STR, text=STR)
VERDICT = Shape(
    Verdict,
    "verdict",
    guards=list_of(STR),
    is_input=BOOL,
    action=word(Literal["passed", "replaced", "blocked"]),
    by=STR,
    text=STR,
)
COMPACTION = Shape(
    Compaction,
    "compaction",
    summary=STR,
    start=COUNT,
    end=COUNT,
    longest=COUNT,
    tokens_before=COUNT,
    tokens_after=COUNT,
    mark=STR,
)
ATTACHED = Shape(Attached, pictures=optional(list_of(PICTURE)), documents=optional(list_of(CARRIED)))
ANSWER = Shape(Answer, "answer", text=STR, by=word(AnsweredBy), code=added(STR), attached=inline(ATTACHED))

# What steps refer to by id
NEEDS = plain("needs", recording=ID)
TEXT = plain("text", id=ID, base=nullable(ID), keep=COUNT, add=STR)
BLOB = plain("blob", id=ID, data=STR)
USAGE = Shape(
    Usage, model=STR, prompt_tokens=COUNT, completion_tokens=COUNT, cost=nullable(amount()), origin=word(Origin)
)
REPLY = Shape(
    Reply,
    "reply",
    id=ID,
    content=nullable(checked(STR, limits.check_message)),
    tool_calls=list_of(TOOL_CALL),
    reasoning=STR,
    truncated=BOOL,
    provider_fields=checked(STR, checks.provider_fields),
    prompt=nullable(TEXT_ID),
    request=nullable(TEXT_ID),
    usage=inline(USAGE),
    verdicts=optional(list_of(VERDICT)),
    notes=optional(list_of(STR)),
)
SHOWN = Shape(Shown, text=STR, media_type=STR, blob=Field(BLOB_ID, "data"))
CODE_RUN = Shape(
    CodeRun,
    "code_run",
    id=ID,
    exit_code=INT,
    outputs=list_of(STR),
    files=checked(list_of(FILE), checks.made_files),
    hints=list_of(STR),
    isolated=BOOL,
    values=checked(Codec(STR.schema, ContentWriter.values), lambda text: checks.json_value(text, dict)),
    origin=word(Origin),
    shown=added(checked(list_of(SHOWN), checks.few_enough)),
    edited=added(STR),
    seed=optional(STR),
    verdicts=optional(list_of(VERDICT)),
)
MESSAGE = Shape(
    Message,
    "message",
    id=ID,
    name=STR,
    source=word(Source),
    recipient=STR,
    parts=list_of(PART),
    metadata=as_json(dict),
    code=nullable(CODE_RUN_ID := id_of(CODE_RUN)),
    reply=nullable(REPLY_ID := id_of(REPLY)),
    origin=word(Origin),
    aside=BOOL,
    ends_chat=BOOL,
    seconds=amount(digits=4),
    carried=optional(list_of(CARRIED)),
    in_place_of=optional(STR),
    verdicts=optional(list_of(VERDICT)),
    is_partial=optional(BOOL),
    edit_of=STR_OR_MISSING,
    compaction=optional(COMPACTION),
    unread_links=optional(list_of(STR)),
)
MESSAGE_ID = id_of(MESSAGE)

# The steps of a chat. `at` is the step's index. A history is JSON: for each item, [message, role, in_group, given].
SAID = plain("said", chat=ID, at=COUNT, message=ID)
EDIT = plain("edit", chat=ID, at=COUNT, owner=STR, keep=COUNT, items=STR)
NESTED = plain("nested", chat=ID, at=COUNT, inner=ID)
CALL_RECORD = Shape(
    CallRecord,
    "exchange",
    chat=by_hand(ID),
    at=by_hand(COUNT),
    kind=word(CallKind),
    agent=STR,
    query=Field(TEXT_ID, "key"),
    query_end=Field(STR, "key_end"),
    outcome=by_hand(nullable(either(id=ID, record=one_of(ANSWER, TOOL_RESULT, VERDICT, COMPACTION)))),
    started=amount(digits=3),
    seconds=amount(digits=3),
    options=added(OBJECT_TEXT, "definition"),
)
OUTCOMES: dict[str, Codec] = {
    **dict.fromkeys(("reply", "summary", "speaker", "compacting", "discarded", "side_call"), REPLY_ID),
    **dict.fromkeys(("answer", "approval", "pick"), ANSWER),
    "code": CODE_RUN_ID,
    **dict.fromkeys(("tool", "service"), TOOL_RESULT),
    "guard": VERDICT,
    "compaction": COMPACTION,
}
"""The outcome of each kind of call. That of any other kind is null."""

# The start and the end of a chat. `memories` and `history` name the texts that hold histories.
SETUP = Shape(
    ChatSetup,
    kind=word(Literal["pair", "group", "hub"]),
    sender=STR,
    recipient=STR,
    members=list_of(STR),
    most_messages=nullable(COUNT),
    user_set_length=BOOL,
    length_is_cap=BOOL,
    in_parallel=BOOL,
    speaker_method=STR,
    summary_method=STR,
    summary_prompt=STR,
    runs_code=added(Codec(nullable(BOOL).schema, read=lambda _, stored: bool(stored))),
    checks=added(list_of(STR)),
    expected=optional(list_of(checked(list_of(STR), checks.a_pair))),
)
FORK = Codec(
    plain(chat=ID, message=COUNT).schema,
    lambda _, fork: {"chat": fork[0], "message": fork[1]},
    lambda _, stored: (stored["chat"], stored["message"]),
)
TRIAL = Shape(
    Trial,
    labels=as_json(dict),
    models=checked(as_json(dict), checks.varied_options),
    table=nullable(TABLE_ID),
    row=COUNT,
)
START = Shape(
    ChatLog,
    "start",
    chat=Field(ID, "id"),
    title=STR,
    is_chat=BOOL,
    silent=BOOL,
    setup=nullable(SETUP),
    memories=by_hand(Codec(core_schema.dict_schema(STR.schema, ID.schema))),
    fingerprint=STR,
    item=OBJECT_TEXT,
    label=added(STR),
    continues=added(ID),
    is_attached=added(BOOL),
    fork_of=nullable(FORK),
    inherited=COUNT,
    started=amount(digits=3),
    cell=added(Shape(CellMark, id=STR, text=STR)),
    trial=optional(TRIAL, omit_if=lambda trial: not (trial.labels or trial.table)),
)
END = Shape(
    ChatLog,
    "end",
    chat=Field(ID, "id"),
    stop_reason=word(StopReason),
    detail=STR,
    history=by_hand(nullable(ID)),
    human_input=list_of(STR, list),
    summary=as_json(object),
    scores=as_json(dict),
    turns=COUNT,
    seconds=amount(digits=3),
)

RECORD = one_of(NEEDS, TEXT, BLOB, REPLY, CODE_RUN, MESSAGE, SAID, CALL_RECORD, EDIT, NESTED, START, END)
RECORDING = plain(format=INT, id=ID, day=DAY, records=list_of(RECORD))
