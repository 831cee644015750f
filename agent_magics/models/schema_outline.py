"""A reply's schema as a list of fields in words, for a small model.

Shown JSON Schema itself, such a model sets out to repeat it. Held to the grammar, it then copies the first choice.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

Schema = Mapping[str, Any]
_KINDS = {
    "string": "a text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
    "object": "an object",
    "array": "a list",
}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "maxLength": "at most {} characters",
    "format": "in the format {}",
    "pattern": "matching {}",
}


def outline(schema: Schema) -> str:
    root = _resolved(schema, schema)
    fields = root.get("properties", {})
    lines = [root["description"]] if root.get("description") else []
    if not fields:
        return "\n".join([*lines, *(_lines("It", schema, schema, ()) if root.keys() - {"type"} else ())])
    lines.append("It has these fields:" if len(fields) > 1 else "It has this field:")
    return "\n".join([*lines, *(line for name, field in fields.items() for line in _lines(name, field, schema, ()))])


def _resolved(schema: Any, root: Schema) -> Schema:
    if not isinstance(schema, Mapping):
        return {}
    target: Any = root if str(schema.get("$ref", "")).startswith("#") else {}
    for step in str(schema.get("$ref", "")).split("/")[1:]:
        target = target.get(step, {}) if isinstance(target, Mapping) else {}
    return {**target, **schema}


def _forms(schema: Any, root: Schema) -> list[Schema]:
    own = _resolved(schema, root)
    return [_resolved(one, root) for one in own.get("anyOf") or own.get("oneOf") or [own]]


def _lines(name: str, schema: Any, root: Schema, around: tuple[Any, ...]) -> Iterator[str]:
    """The outline's lines for one field. `around` has the enclosing `$ref`s, so that a recursive schema ends."""
    forms, indent = _forms(schema, root), "    " * len(around)
    items = [inner for form in forms if "items" in form for inner in _forms(form["items"], root)]
    meaning = str(_resolved(schema, root).get("description", "")).strip().removesuffix(".")
    kinds = " or ".join(dict.fromkeys(_kind(form, root) for form in forms))
    yield f"{indent}- {name}: {'. '.join(filter(None, [meaning, kinds]))}"
    # Sorted, so that the order in which they were written can't sway the answer.
    for choice in sorted((one for form in (*forms, *items) for one in _choices(form)), key=_sort_key):
        yield f"{indent}    {_as_json(name)}: {_as_json([choice] if items else choice)}"
    for form in (*forms, *items):
        if form.get("$ref") is None or form["$ref"] not in around:
            for inner, field in form.get("properties", {}).items():
                yield from _lines(inner, field, root, (*around, form.get("$ref")))


def _kind(form: Schema, root: Schema, *, is_item: bool = False) -> str:
    if _choices(form):
        return f"choose {'those that fit' if is_item else 'the one that fits'} the user's message best"
    types = form["type"] if isinstance(form.get("type"), list) else [form.get("type")]
    words = [" or ".join(_KINDS.get(str(one), "any value") for one in types)]
    words += [bound.format(form[key]) for key, bound in _BOUNDS.items() if key in form]
    if "items" in form and not is_item:
        inner = _forms(form["items"], root)
        each = " or ".join(_kind(one, root, is_item=True) for one in inner)
        words.append(f"for which you {each}" if any(map(_choices, inner)) else f"in which each item is {each}")
    return ", ".join(words)


def _choices(form: Schema) -> list[Any]:
    return [form["const"]] if "const" in form else list(form.get("enum", ()))


def _sort_key(choice: Any) -> tuple[float, str]:
    return choice if isinstance(choice, int | float) else 0, str(choice).casefold()


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
