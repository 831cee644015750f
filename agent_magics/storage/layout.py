"""The records of formats 2 and 3, as `docs/recordings.md` describes them. Released files must keep opening."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict

from agent_magics.core.chat_log import AnsweredBy, CallKind, StopReason
from agent_magics.core.messages import Origin, Source

Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**53)]
Amount: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Day: TypeAlias = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]
Id: TypeAlias = str
Json: TypeAlias = str


class TextPart(TypedDict):
    type: Literal["text", "reasoning"]
    text: str
    key: NotRequired[str]


class PicturePart(TypedDict):
    type: Literal["picture"]
    media_type: Literal["image/png", "image/jpeg"]
    blob: Id
    fingerprint: NotRequired[str]


class FilePart(TypedDict):
    type: Literal["file"]
    name: str
    size: Count
    blob: Id | None


class ToolCallPart(TypedDict):
    type: Literal["tool_call"]
    id: str
    name: str
    arguments: str
    guards: NotRequired[list[str]]
    blocked: NotRequired[str]


class Carried(TypedDict):
    source: str
    text: str


class Verdict(TypedDict):
    type: Literal["verdict"]
    guards: list[str]
    is_input: bool
    action: Literal["passed", "replaced", "blocked"]
    by: str
    text: str


class ToolResultPart(TypedDict):
    type: Literal["tool_result"]
    call_id: str
    name: str
    content: str
    is_error: bool
    attachments: list[PicturePart | FilePart]
    handoff: str | None
    passages: NotRequired[list[Carried]]
    note: NotRequired[str]
    has_effect: NotRequired[bool]
    inputs: NotRequired[list[str]]
    key: NotRequired[str]
    arguments: NotRequired[str]


Part: TypeAlias = Annotated[
    TextPart | PicturePart | FilePart | ToolCallPart | ToolResultPart, Field(discriminator="type")
]


class Needs(TypedDict):
    type: Literal["needs"]
    recording: Id


class Text(TypedDict):
    type: Literal["text"]
    id: Id
    base: Id | None
    keep: Count
    add: str


class Blob(TypedDict):
    type: Literal["blob"]
    id: Id
    data: str


class Reply(TypedDict):
    type: Literal["reply"]
    id: Id
    content: str | None
    tool_calls: list[ToolCallPart]
    reasoning: str
    truncated: bool
    provider_fields: Json
    prompt: Id | None
    request: Id | None
    model: str
    prompt_tokens: Count
    completion_tokens: Count
    cost: Amount | None
    origin: Origin
    verdicts: NotRequired[list[Verdict]]
    notes: NotRequired[list[str]]


class Shown(TypedDict):
    text: str
    media_type: str
    blob: Id


class CodeRun(TypedDict):
    type: Literal["code_run"]
    id: Id
    exit_code: int
    outputs: list[str]
    files: list[FilePart]
    hints: list[str]
    isolated: bool
    values: Json
    origin: Origin
    shown: NotRequired[list[Shown]]
    edited: NotRequired[str]
    verdicts: NotRequired[list[Verdict]]


class Message(TypedDict):
    type: Literal["message"]
    id: Id
    name: str
    source: Source
    recipient: str
    parts: list[Part]
    metadata: Json
    code: Id | None
    reply: Id | None
    origin: Origin
    aside: bool
    ends_chat: bool
    seconds: Amount
    carried: NotRequired[list[Carried]]
    edit_of: NotRequired[str]
    verdicts: NotRequired[list[Verdict]]
    in_place_of: NotRequired[str]
    is_partial: NotRequired[bool]


class Answer(TypedDict):
    type: Literal["answer"]
    text: str
    by: AnsweredBy
    code: NotRequired[str]
    pictures: NotRequired[list[PicturePart]]
    documents: NotRequired[list[Carried]]


class Step(TypedDict):
    chat: Id
    at: Count


class Said(Step):
    type: Literal["said"]
    message: Id


class CallRecord(Step):
    type: Literal["exchange"]
    kind: CallKind
    agent: str
    query: Id
    query_end: str
    outcome: Id | Answer | ToolResultPart | Verdict | None
    started: Amount
    seconds: Amount
    options: NotRequired[Json]


class Edit(Step):
    type: Literal["edit"]
    owner: str
    keep: Count
    items: Json


class Nested(Step):
    type: Literal["nested"]
    inner: Id


class Setup(TypedDict):
    kind: Literal["pair", "group", "hub"]
    sender: str
    recipient: str
    members: list[str]
    most_messages: Count | None
    user_set_length: bool
    length_is_cap: bool
    in_parallel: bool
    speaker_method: str
    summary_method: str
    summary_prompt: str
    runs_code: NotRequired[bool | None]
    checks: NotRequired[list[str]]


class Cell(TypedDict):
    id: str
    text: str


class Fork(TypedDict):
    chat: Id
    message: Count


class Trial(TypedDict):
    labels: Json
    models: Json
    table: Id | None
    row: Count


class Start(TypedDict):
    type: Literal["start"]
    chat: Id
    title: str
    is_chat: bool
    silent: bool
    setup: Setup | None
    memories: dict[str, Id]
    fingerprint: str
    item: Json
    trial: NotRequired[Trial]
    label: NotRequired[str]
    continues: NotRequired[Id]
    is_attached: NotRequired[bool]
    fork_of: Fork | None
    inherited: Count
    cell: NotRequired[Cell]
    started: Amount


class End(TypedDict):
    type: Literal["end"]
    chat: Id
    stop_reason: StopReason
    detail: str
    history: Id | None
    human_input: list[str]
    summary: Json
    scores: Json
    turns: Count
    seconds: Amount


Record: TypeAlias = Annotated[
    Needs | Text | Blob | Reply | CodeRun | Message | Said | CallRecord | Edit | Nested | Start | End,
    Field(discriminator="type"),
]


class Recording(TypedDict):
    format: int
    id: Id
    day: Day
    records: list[Record]
