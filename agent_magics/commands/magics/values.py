"""The notebook's variables, as magics name them and as `{{name}}` inserts them."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.session import the_session
from agent_magics.core import limits, pictures, tables, value_text
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.parts import Picture, Text, pictures_in, text_in
from agent_magics.core.trials import ITEM
from agent_magics.display import frontend
from agent_magics.runtime.context import current_context

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][^{}\n]{0,300}?)\s*\}\}")


def namespace() -> dict[str, Any]:
    variables: dict[str, Any] = frontend.shell().user_ns
    return variables


def visible_names() -> list[str]:
    return [name for name in namespace() if not name.startswith("_") and name not in frontend.shell().user_ns_hidden]


def variable(name: str, where: str, kind: str = "variable") -> Any:
    """Follows attributes and constant indexes, and evaluates nothing else."""
    path = _path(name)
    if path is None:
        raise UsageError(f"{where}: {name!r:.60} isn't a {kind}'s name.")
    return _follow(path, where, kind)


def function_or_word(text: str, words: Sequence[str], flag: str, takes: str) -> Any:
    if text.lower().replace("_", "-") in words:
        return text.lower().replace("_", "-")
    if text.partition(".")[0] not in namespace():
        hint = suggestion(text, [*words, *visible_names()])
        raise UsageError(f"{flag} is {', '.join(words)} or a function's name, not {text!r:.60}.{hint}")
    return function_named(text, flag, takes)


def function_named(name: str, flag: str, takes: str) -> Any:
    function = variable(name, flag, "function")
    if not callable(function):
        raise UsageError(f"{flag} needs a function, and {name} is a {type(function).__name__}.")
    try:
        inspect.signature(function).bind(*takes.split(","))
    except (TypeError, ValueError):
        raise UsageError(f"{flag} calls its function as {name}({takes}). Give it those parameters.") from None
    return function


def _path(text: str) -> ast.expr | None:
    try:
        node = root = ast.parse(text.replace("’", "'").replace("‘", "'"), mode="eval").body
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Subscript):
                ast.literal_eval(node.slice)
            node = node.value
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None
    return root if isinstance(node, ast.Name) else None


def _follow(node: ast.expr, where: str, kind: str) -> Any:
    if isinstance(node, ast.Name):
        if (context := current_context()) and node.id in context.branch.trial.values:
            return context.branch.trial.values[node.id]
        if node.id not in namespace():
            hint = suggestion(node.id, visible_names()) or (
                " Define it first." + " For literal braces, add --raw." * ("{" in where)
            )
            raise UsageError(f"{where}: there is no {kind} named {node.id!r}.{hint}")
        return namespace()[node.id]
    assert isinstance(node, ast.Attribute | ast.Subscript)
    owner = _follow(node.value, where, kind)
    key = node.attr if isinstance(node, ast.Attribute) else ast.literal_eval(node.slice)
    try:
        is_key = isinstance(node, ast.Subscript) or (isinstance(owner, Mapping) and key in owner)
        return owner[key] if is_key else getattr(owner, key)
    except (AttributeError, LookupError, TypeError):
        known = map(str, owner if isinstance(owner, Mapping) else dir(owner))
        raise UsageError(f"{where}: {ast.unparse(node.value)} has no {key!r}.{suggestion(str(key), known)}") from None


def has_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))


def fill(text: str) -> str:
    """Fills in `{{name}}`, in a text where no picture can go."""
    if pictures_in(content := fill_content(text)):
        raise UsageError("A picture can go only in the body of a chat's cell. Move its {{name}} there.")
    return text_in(content) or ""


def fill_content(text: str) -> list[Text | Picture]:
    limits.check_message(text, "The text")
    pieces: list[str | Picture] = []
    room, end = limits.MESSAGE_CHARS - len(text), 0
    for found in _PLACEHOLDER.finditer(text):
        inserted = _inserted(found)
        if (room := room - sum(len(one) for one in inserted if isinstance(one, str))) < 0:
            raise UsageError(f"With its values, the text is over {limits.MESSAGE_CHARS:,} characters. Insert less.")
        pieces += [text[end : found.start()], *inserted]
        end = found.end()
    content: list[Text | Picture] = []
    for is_text, group in groupby([*filter(None, [*pieces, text[end:]])], lambda piece: isinstance(piece, str)):
        run = list(group)
        content += [Text("".join(map(str, run)))] if is_text else [one for one in run if isinstance(one, Picture)]
    return content or [Text("")]


def _inserted(found: re.Match[str]) -> Sequence[str | Picture]:
    if (path := _path(found[1])) is None:
        if re.match(r"[\w.\[\]'\"]+\(.*\)$|\w+\[.*\]$", found[1]):
            raise UsageError(f"{found[0]} can't be computed here. Put it in a variable first, or add --raw.")
        return [found[0]]
    value = _follow(path, found[0], "variable")
    several = value if isinstance(value, list | tuple) and value else [value]
    if all(map(pictures.is_picture, several)):
        return [pictures.from_value(one) for one in several]
    is_empty_cell = tables.is_missing(value) and re.match(rf"{ITEM}\b", found[1])
    text = "" if is_empty_cell else _as_text(value, found[0])
    PictureTags(the_session()).written_by_others(text)
    return [text]


def _as_text(value: Any, where: str) -> str:
    count, where = tables.size_of(value), one_line(where, 60)
    try:
        text = value_text.as_text(value) if count <= limits.INSERTED_CHARS else ""
    except value_text.HasNoText as kind:
        fix = (
            "Call its collect() first." if str(kind) == "LazyFrame" else "Insert its attributes, or give it a __str__."
        )
        raise UsageError(f"{where} is or holds a {kind}, which has no text of its own. {fix}") from None
    if max(count, len(text)) > limits.INSERTED_CHARS:
        raise UsageError(
            f"{where} is too large to insert: the limit is {limits.INSERTED_CHARS:,} characters. "
            "Insert a part of it, or give it to generated code with --share."
        )
    return text
