"""Plain-text notation for a document's formatting: powers, links, pictures, list numbers and symbol fonts."""

from __future__ import annotations

import re
import string

from agent_magics.core.errors import one_line

PICTURE = "[picture]"
SIGNS = {"superscript": "^", "subscript": "_"}
_READS_AS_IT_IS = re.compile(r"st|nd|rd|th|[®™©°*†‡]+|\[.*\]")
_ONE_TERM = re.compile(r"[-−+]?\d+(\.\d+)?|\w|[^\w\s]")
_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_HIGHEST_IN_LETTERS = 3999
# In the fonts Symbol and Wingdings, a character stands for another: an m in Symbol is a μ.
_WINGDINGS = {0xFE: "[x]", 0xFD: "[x]", 0xFC: "✓", 0xFB: "✗", 0xA8: "[ ]", 0x6F: "[ ]", 0xE0: "→"}
_SYMBOL = {
    **{ord(same): same for same in " !#%&()+,./0123456789:;<=>?[]_{|}"},
    **dict(enumerate("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", ord("A"))),
    **dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", ord("a"))),
    **dict(zip(b"\x2d\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6", "−≤∞←→°±≥×•÷≠≈√", strict=True)),
}
_FONTS = {"Symbol": _SYMBOL, "Wingdings": _WINGDINGS}
_OWN_CODES = range(0xF000, 0xF100)  # Office stores a font's own code either as it is, or moved to here


def term(text: str) -> str:
    """Puts the text in brackets, unless it is one number or one character."""
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def shifted(text: str, sign: str) -> str:
    """Writes a superscript, if `sign` is ^, or a subscript, if it is _."""
    inner = text.strip()
    if not (sign and inner) or (sign == "^" and _READS_AS_IT_IS.fullmatch(inner)):
        return text
    return sign + term(inner) + text[len(text.rstrip()) :]


def struck(text: str) -> str:
    return text.replace(text.strip(), f"~~{text.strip()}~~", 1) if text.strip() else text


def styled(text: str, sign: str, is_struck: bool) -> str:
    return struck(shifted(text, sign)) if is_struck else shifted(text, sign)


def link(text: str, address: str) -> str:
    is_needless = not address or address.startswith(("#", "data:", "javascript:")) or not text.strip()
    if is_needless or address.removeprefix("mailto:").rstrip("/") == text.strip().rstrip("/"):
        return text
    return f"{text.rstrip()} ({address}){text[len(text.rstrip()) :]}"


def picture(description: str) -> str:
    return f"[picture: {one_line(description, 1000)}]" if description.strip() else PICTURE


def numeral(number: int, kind: str) -> str:
    """Formats a list item's number. `kind` is how the list writes its first: 1, 01, a, A, i or I."""
    if kind.lower() not in ("a", "i") or not 0 < number <= _HIGHEST_IN_LETTERS:
        return f"{number:02}" if kind == "01" else str(number)
    if kind.lower() == "a":
        text = string.ascii_lowercase[(number - 1) % 26] * ((number - 1) // 26 + 1)
    else:
        text = ""
        for value, letters in _ROMAN:
            times, number = divmod(number, value)
            text += letters * times
    return text.upper() if kind.isupper() else text


def in_unicode(text: str, font: str, symbol_font: str = "") -> str:
    """Converts symbol-font text to Unicode. `symbol_font`, from PowerPoint, applies only to codes in `_OWN_CODES`."""

    def shown(char: str) -> str:
        if ord(char) in _OWN_CODES:
            return _FONTS.get(symbol_font or font, {}).get(ord(char) & 0xFF, "[symbol]")
        is_coded = font in _FONTS and ord(char) <= 0xFF and not char.isspace()
        return _FONTS[font].get(ord(char), "[symbol]") if is_coded else char

    return text if text.isascii() and font not in _FONTS else "".join(map(shown, text))
