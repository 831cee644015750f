"""The terms in which `layout.py` declares the records. One declaration validates, writes and reads a record."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from pydantic_core import CoreSchema, core_schema

from agent_magics.core.json_text import users_json
from agent_magics.storage import checks
from agent_magics.storage.content_writer import ContentWriter
from agent_magics.storage.contents import Contents


def _unchanged(contents: object, value: Any) -> Any:
    return value


class Codec:
    """How one kind of value is stored. `read` is given only what fits `schema`, and raises ValueError for damage."""

    def __init__(
        self,
        schema: CoreSchema,
        write: Callable[[ContentWriter, Any], Any] = _unchanged,
        read: Callable[[Contents, Any], Any] = _unchanged,
    ) -> None:
        self.schema, self.write, self.read = schema, write, read


class Field(NamedTuple):
    """A field of a record. A bare codec stands for a required field that has the name of its attribute."""

    codec: Codec
    attribute: str = ""
    """The attribute that it stores, if that has another name."""
    is_required: bool = True
    """Whether a record must have it. Where it is missing, the attribute gets its default."""
    omit_if: Callable[[Any], bool] | None = None
    is_inline: bool = False
    """Whether it stands for the fields of its codec, which is a `Shape`."""
    is_by_hand: bool = False
    """Whether it is only validated. It depends on more than one attribute, so the caller writes and reads it."""


def optional(codec: Codec, omit_if: Callable[[Any], bool] = operator.not_) -> Field:
    """A field that is left out where it is empty."""
    return Field(codec, is_required=False, omit_if=omit_if)


def added(codec: Codec, attribute: str = "") -> Field:
    """A field that is always written, but that older recordings lack."""
    return Field(codec, attribute, is_required=False)


def inline(shape: Shape) -> Field:
    return Field(shape, is_inline=True)


def by_hand(codec: Codec) -> Field:
    return Field(codec, is_by_hand=True)


class Shape(Codec):
    """Stores instances of `kind` as JSON objects with these fields. `tag`, if given, is the objects' "type"."""

    def __init__(self, kind: type, tag: str = "", /, **fields: Codec | Field) -> None:
        self.kind, self.tag = kind, tag
        self._schemas: dict[str, core_schema.TypedDictField] = {}
        self._fields: list[tuple[str, str, Field]] = []
        if tag:
            self._schemas["type"] = core_schema.typed_dict_field(core_schema.literal_schema([tag]))
        for name, given in fields.items():
            field = given if isinstance(given, Field) else Field(given)
            if field.is_inline and isinstance(field.codec, Shape):
                self._schemas |= field.codec._schemas
            else:
                self._schemas[name] = core_schema.typed_dict_field(field.codec.schema, required=field.is_required)
            if not field.is_by_hand:
                self._fields.append((name, field.attribute or name, field))
        # The journal is written on every turn, so what writing needs is looked up only once.
        self._writing = [
            (name, attribute, field.omit_if, field.codec.write, field.is_inline)
            for name, attribute, field in self._fields
        ]
        super().__init__(core_schema.typed_dict_schema(self._schemas), self._write, self._read)

    def _write(self, contents: ContentWriter, thing: Any) -> dict[str, Any]:
        record = {"type": self.tag} if self.tag else {}
        for name, attribute, omit_if, write, is_inline in self._writing:
            value = getattr(thing, attribute)
            if omit_if and omit_if(value):
                continue
            if write is _unchanged:
                record[name] = value
            elif is_inline:
                record |= write(contents, value)
            else:
                record[name] = write(contents, value)
        return record

    def _read(self, contents: Contents, record: dict[str, Any]) -> Any:
        return self.kind(**self.attributes(contents, record))

    def attributes(self, contents: Contents, record: dict[str, Any]) -> dict[str, Any]:
        """The values that the record holds, by the names of their attributes."""
        values = {}
        for name, attribute, field in self._fields:
            if field.is_inline or name in record:
                values[attribute] = field.codec.read(contents, record if field.is_inline else record[name])
        return values


def plain(tag: str = "", /, **fields: Codec) -> Shape:
    """A JSON object that no class stands for, so that it is only validated."""
    return Shape(dict, tag, **fields)


def one_of(*shapes: Shape) -> Codec:
    """Any of these shapes, which their tags tell apart."""
    by_tag = {shape.tag: shape for shape in shapes}

    def write(contents: ContentWriter, thing: Any) -> Any:
        for shape in shapes:
            if isinstance(thing, shape.kind):
                return shape.write(contents, thing)
        return None

    schema = core_schema.tagged_union_schema({shape.tag: shape.schema for shape in shapes}, "type")
    return Codec(schema, write, lambda contents, record: by_tag[record["type"]].read(contents, record))


def either(**codecs: Codec) -> Codec:
    """Any of these, for a field that is only validated. An error gives the name of the one that it is about."""
    return Codec(core_schema.union_schema([(codec.schema, name) for name, codec in codecs.items()]))


def id_of(shape: Shape) -> Codec:
    """The id of something that is stored once, as a record of its own."""

    def write(contents: ContentWriter, thing: Any) -> Any:
        return thing.id if thing.id in contents.written else contents.add(shape.write(contents, thing))

    return Codec(STR.schema, write, lambda contents, thing: contents.once(shape.tag, thing, shape.read))


def list_of(codec: Codec, kind: type = tuple) -> Codec:
    return Codec(
        core_schema.list_schema(codec.schema),
        lambda contents, values: [codec.write(contents, value) for value in values] if values else [],
        lambda contents, stored: kind(codec.read(contents, one) for one in stored),
    )


def nullable(codec: Codec) -> Codec:
    return Codec(
        core_schema.nullable_schema(codec.schema),
        lambda contents, value: None if value is None else codec.write(contents, value),
        lambda contents, stored: None if stored is None else codec.read(contents, stored),
    )


def checked(codec: Codec, check: Callable[[Any], object]) -> Codec:
    """A codec that passes what it reads to `check`, which raises ValueError to refuse it."""

    def read(contents: Contents, stored: Any) -> Any:
        check(value := codec.read(contents, stored))
        return value

    return Codec(codec.schema, codec.write, read)


def word(literal: Any) -> Codec:
    """One of the values of a `Literal` type."""
    return Codec(core_schema.literal_schema(list(get_args(literal))))


def amount(digits: int | None = None) -> Codec:
    """Seconds or dollars. Whole floats become ints, since JavaScript rewrites 1.0 as 1 and would break the checksum."""

    def write(contents: ContentWriter, value: float) -> float:
        value = value if digits is None else round(value, digits)
        return int(value) if value == int(value) else value

    return Codec(core_schema.float_schema(ge=0, allow_inf_nan=False), write)


def as_json(kind: type) -> Codec:
    """A user's value, as JSON inside a string, since a browser would round its numbers."""
    return Codec(
        STR.schema,
        lambda _, value: "{}" if type(value) is dict and not value else users_json(value),
        lambda _, text: checks.json_value(text, kind),
    )


STR = Codec(core_schema.str_schema())
BOOL = Codec(core_schema.bool_schema())
INT = Codec(core_schema.int_schema())
COUNT = Codec(core_schema.int_schema(ge=0, lt=2**53))
DAY = Codec(core_schema.str_schema(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"))
