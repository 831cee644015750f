"""PDF files: each page's text, with the values of its form fields, its comments and its links."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from agent_magics.core import extras, limits
from agent_magics.tools.search.readers import notation
from agent_magics.tools.search.readers.sections import Section
from agent_magics.tools.search.readers.source import Source, Unreadable

_FEWEST_PAGE_CHARS = 25  # a page number is no text
_LONGEST_STAMP, _SCANNED_SHARE = 400, 0.5
_ESCAPE = re.compile(rb"\\(?:\d{1,3}|.)", re.S)
_STRING = re.compile(rb"\(([^()]*)\)|<([0-9a-fA-F]*)>")
_INLINE_PICTURE = re.compile(rb"\sID\s")
_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
# Raised and lowered text is smaller than the text before it, and off its line by a share of that text's height.
# Small print that is centred in a table's cell is raised too, but by less.
_SMALLER, _LEAST_RAISED, _LEAST_LOWERED, _MOST_SHIFT = 0.9, 0.2, 0.08, 0.7
_LONGEST_SHIFTED = 12  # anything longer is a label or a table's cell in small print
_FEWEST_TABLE_GAPS = 3
_DEEPEST_FIELD = 32
_PASSWORD_FLAG, _BUTTON_FLAG = 1 << 13, 1 << 16


def read(source: Source) -> list[Section]:
    extras.require("docs", f"Reading {source.name}", "pypdf")
    import pypdf
    from pypdf.errors import LimitReachedError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it would print each flaw that it works around
    kinds = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
    most: dict[str, Any] = {f"{kind}_maximum_output_length": limits.PDF_PART_BYTES for kind in kinds}
    try:
        with pypdf.apply_configuration(**most):
            return _sections(pypdf.PdfReader(source.file), source)
    except LimitReachedError:
        raise Unreadable(
            f"{source.name} has a part that unpacks to over {limits.PDF_PART_BYTES:,} bytes, or is too intricate to "
            "read. Save a copy without its largest drawings."
        ) from None


def _sections(reader: Any, source: Source) -> list[Section]:
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable(f"{source.name} is encrypted. Save a copy with no password.")
    _check_size(reader, source)
    sections, has_text, scanned = [], False, []
    for number, page in enumerate(reader.pages, 1):
        drawn = _PageText(page, source)
        text, chars = drawn.text, len("".join(drawn.text.split()))
        share = drawn.picture_area / (abs(page.mediabox.width * page.mediabox.height) or 1)
        if (share and chars < _FEWEST_PAGE_CHARS) or (share > _SCANNED_SHARE and chars < _LONGEST_STAMP):
            scanned.append(number)
        added = source.count("\n".join(_annotations(page, text)))
        has_text = has_text or chars >= _FEWEST_PAGE_CHARS or bool(added) or scanned[-1:] != [number]
        sections.append(Section("", f"{text}\n\n{added}", f"page {number}"))
    if scanned and not has_text:
        raise Unreadable(f"{source.name} is scanned: its pages are pictures. Run text recognition (OCR) on it.")
    for number in scanned:
        pages = "pages" if scanned[1:] else "page"
        source.leave_out(
            f"has little but a picture on {pages} {{}}. If that is a scan, run text recognition (OCR) on it.", number
        )
    if "/XFA" in _entry(reader.root_object, "/AcroForm", {}) and not reader.get_fields():
        source.leave_out("is an XFA form, whose values are not read. Print it to a new PDF.")
    if "/EmbeddedFiles" in _entry(reader.root_object, "/Names", {}):
        source.leave_out("has other files inside it, which are not read. Save them beside it.")
    return sections


def _check_size(reader: Any, source: Source) -> None:
    """Refuses an oversized file before any page is parsed, since unpacking is quick and parsing is slow."""
    unpacked = chars = 0
    seen: set[int] = set()
    streams = [stream for page in reader.pages for stream in _drawings(page, seen)]
    for stream in streams:
        source.check()
        if (unpacked := unpacked + len(stream.get_data())) > limits.UNPACKED_BYTES:
            raise Unreadable(f"{source.name} unpacks to over {limits.UNPACKED_BYTES:,} bytes. Split it.")
    for stream in streams if unpacked > source.allowance.chars else ():
        if not _INLINE_PICTURE.search(data := stream.get_data()):
            for found in _STRING.finditer(_ESCAPE.sub(b".", data)):
                chars += len(found[1] or b"") + len(found[2] or b"") // 2
                source.expect(chars // 2)  # a character takes at most two bytes


def _drawings(owner: Any, seen: set[int]) -> Iterator[Any]:
    """The streams that draw a page, with the forms that it uses."""
    contents = _entry(owner, "/Contents", [])
    streams = (one.get_object() for one in (contents if isinstance(contents, list) else [contents]))
    yield from (stream for stream in streams if hasattr(stream, "get_data"))
    for one in _entry(_entry(owner, "/Resources"), "/XObject", {}).values():
        if _entry(form := one.get_object(), "/Subtype") == "/Form" and id(form) not in seen:
            seen.add(id(form))
            yield form
            yield from _drawings(form, seen)


class _Piece(NamedTuple):
    text: str
    size: float = 0.0
    height: float = 0.0
    left: float = 0.0
    end: tuple[float, float] = (0.0, 0.0)
    """Bounds on where the piece ends, since pypdf doesn't tell how wide letters are."""

    def sign_for(self, piece: _Piece) -> str:
        """^ or _ if the piece is raised or lowered at the end of this one."""
        shift = (piece.height - self.height) / (self.size or 1)
        is_beside = self.end[0] <= piece.left <= self.end[1]
        is_small = piece.size < self.size * _SMALLER and len(piece.text.strip()) <= _LONGEST_SHIFTED
        sign = "^" if shift > _LEAST_RAISED else "_" if shift < -_LEAST_LOWERED else ""
        return sign if is_beside and is_small and abs(shift) < _MOST_SHIFT else ""


class _PageText:
    """The text of one page, with its powers marked and tables lined up, and how much of the page is pictures."""

    def __init__(self, page: Any, source: Source) -> None:
        self.picture_area = 0.0
        self._source = source
        self._objects = [_entry(_entry(page, "/Resources"), "/XObject")]
        """A stack of XObject dictionaries: the page's, and that of each form being drawn."""
        self._scales = [1.0]
        self._pieces: list[_Piece] = []
        self._rise = 0.0
        self._start: tuple[float, float, float] | None = None
        """The scale, the height and the left end of the text that pypdf is gathering."""
        self._end, self._size, self._height = (0.0, 0.0), 0.0, 0.0
        self._gaps = 0
        """How often text starts well clear of the text before it on its line, as a table's cell does."""
        plain = page.extract_text(
            visitor_operand_before=self._before, visitor_operand_after=self._after, visitor_text=self._take
        )
        is_whole = "".join("".join(piece.text for piece in self._pieces).split()) == "".join(plain.split())
        text = self._marked() if is_whole else plain
        self.text: str = source.count(_lined_up(text, page) if self._gaps >= _FEWEST_TABLE_GAPS else text)

    def _before(self, operator: bytes, operands: Sequence[Any], page: Sequence[float], line: Sequence[float]) -> None:
        self._source.check()
        if operator == b"Ts" and operands:
            self._rise = float(operands[0])
        elif operator == b"Tf" and len(operands) == 2:
            self._size = abs(float(operands[1]))
        elif operator in (b"Do", b"INLINE IMAGE"):
            area = _area(page) * self._scales[-1]
            drawn = _entry(self._objects[-1], operands[0]) if operator == b"Do" and operands else None
            if operator != b"Do" or _entry(drawn, "/Subtype") == "/Image":
                self.picture_area += area
            if operator == b"Do":
                self._objects.append(_entry(_entry(drawn, "/Resources"), "/XObject"))
                self._scales.append(area * _area(_entry(drawn, "/Matrix", (1, 0, 0, 1))))

    def _after(self, operator: bytes, operands: Sequence[Any], page: Sequence[float], line: Sequence[float]) -> None:
        if operator == b"Do":
            self._objects.pop()
            self._scales.pop()
        elif operator in _SHOWS_TEXT and operands:
            scale = math.hypot(line[2], line[3]) * math.hypot(page[2], page[3])
            height = line[4] * page[1] + line[5] * page[3] + page[5] + self._rise * scale
            left = line[4] * page[0] + line[5] * page[2] + page[4]
            shown = operands[-1] if isinstance(operands[-1], list) else operands[-1:]
            # No letter is wider than the font's size. A number moves the text back, in thousandths of that.
            width = sum(len(one) if isinstance(one, str | bytes) else -float(one) / 1000 for one in shown)
            self._gaps += height == self._height and left > self._end[1]
            self._gaps += sum(not isinstance(one, str | bytes) and one < -1000 for one in shown)
            self._height = height
            goes_on = left == self._end[0]  # text that continues without a move has the same position
            self._end = left, (max(self._end[1], left) if goes_on else left) + width * self._size * scale
            self._start = self._start or (scale, height, left)

    def _take(self, text: str, page: object, line: object, font: object, size: float) -> None:
        scale, height, left = self._start or (0.0, 0.0, 0.0)
        self._pieces += [_Piece(text, abs(size) * scale, height, left, self._end)] if text else []
        self._start = None

    def _marked(self) -> str:
        runs: list[tuple[str, str]] = []
        base = _Piece("")
        for piece in self._pieces:
            if not piece.text.strip():
                sign = runs[-1][0] if runs and "\n" not in piece.text else ""
            elif sign := base.sign_for(piece):
                base = base._replace(end=(base.end[0], max(base.end[1], piece.end[1])))
            else:
                base = piece
            if sign and runs[-1][0] == sign:
                runs[-1] = sign, runs[-1][1] + piece.text
            else:
                runs.append((sign, piece.text))
        return "".join(notation.shifted(text, sign) for sign, text in runs)


def _lined_up(text: str, page: Any) -> str:
    """Spaces each row of a table as it is drawn, so that the values after an empty cell stay in their columns.

    pypdf's layout isn't used whole, since it mixes up columns of prose and doesn't mark powers.
    """
    drawn: dict[str, list[str]] = {}
    for row in page.extract_text(extraction_mode="layout").splitlines():
        drawn.setdefault("".join(row.split()), []).append(row)
    lines = []
    for line in text.split("\n"):
        rows = drawn.get("".join(line.split()))
        row = rows.pop(0) if rows else ""
        lines.append(row if "   " in row.strip() else line)
    return "\n".join(lines)


def _area(matrix: Sequence[float]) -> float:
    return abs(float(matrix[0] * matrix[3] - matrix[1] * matrix[2]))


def _entry(owner: Any, key: str, default: Any = None) -> Any:
    """A PDF dictionary's entry, with references resolved, unlike `get`. A missing owner or a null gives `default`."""
    from pypdf.generic import is_null_or_none

    value = owner[key] if isinstance(owner, dict) and key in owner else None
    return default if is_null_or_none(value) else value


def _annotations(page: Any, text: str) -> list[str]:
    """A page's annotations as lines of text. Links that the page's `text` already spells out are skipped."""
    found = (line for one in _entry(page, "/Annots", []) for line in _lines_of(one.get_object(), text))
    return list(dict.fromkeys(found))  # each button of a group gives the group's value


def _lines_of(annotation: Any, text: str) -> Iterator[str]:
    kind = _entry(annotation, "/Subtype")
    if kind == "/Widget":
        yield from _field(annotation)
    elif kind == "/Link":
        if (address := _as_text(_entry(_entry(annotation, "/A"), "/URI", ""))) and address not in text:
            yield f"[link: {address}]"
    elif kind != "/Popup" and (comment := _as_text(_entry(annotation, "/Contents", "")).strip()):
        yield comment if kind == "/FreeText" else f"[comment: {comment}]"


def _field(widget: Any) -> Iterator[str]:
    family = [widget]
    while len(family) < _DEEPEST_FIELD and (parent := _entry(family[-1], "/Parent")):
        family.append(parent)

    def inherited(key: str, default: Any = "") -> Any:
        return next((value for one in family if (value := _entry(one, key)) is not None), default)

    if inherited("/Ff", 0) & (_PASSWORD_FLAG | _BUTTON_FLAG):
        return
    name = ".".join(_as_text(one["/T"]) for one in reversed(family) if "/T" in one)
    if (hint := _as_text(inherited("/TU"))) and hint != name:  # a name is often a code, and the hint says what it is
        name += f" ({hint})"
    value, options = inherited("/V"), [one.get_object() for one in inherited("/Opt", [])]
    if inherited("/FT") == "/Sig":
        shown = "signed" if value else ""
    elif inherited("/FT") == "/Btn":
        state = _as_text(value).removeprefix("/") or "Off"
        is_place = state.isdecimal() and int(state) < len(options)
        shown = "not ticked" if state == "Off" else _as_text(options[int(state)]) if is_place else state
    else:
        labels = {_as_text(one[0]): _as_text(one[-1]) for one in options if isinstance(one, list) and one}
        chosen = map(_as_text, value if isinstance(value, list) else [value])
        shown = ", ".join(labels.get(one, one) for one in chosen)
    if shown.strip():
        yield f"{name}: {shown}"


def _as_text(value: Any) -> str:
    from pypdf.generic import create_string_object

    value = value.get_object() if hasattr(value, "get_object") else value
    if hasattr(value, "get_data"):  # a long value is a stream
        value = create_string_object(value.get_data())
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).replace("\r", "\n")
