"""The fonts Symbol and Wingdings, in which a character stands for another: an m in Symbol is a μ."""

from __future__ import annotations

_WINGDINGS = {0xFE: "[x]", 0xFD: "[x]", 0xFC: "✓", 0xFB: "✗", 0xA8: "[ ]", 0x6F: "[ ]", 0xE0: "→"}
_SYMBOL = {
    **{ord(same): same for same in " !#%&()+,./0123456789:;<=>?[]_{|}"},
    **dict(enumerate("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", ord("A"))),
    **dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", ord("a"))),
    **dict(zip(b"\x2d\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6", "−≤∞←→°±≥×•÷≠≈√", strict=True)),
}
_FONTS = {"Symbol": _SYMBOL, "Wingdings": _WINGDINGS}
_OWN_CODES = range(0xF000, 0xF100)  # Office stores a font's own code either as it is, or moved to here


def as_shown(text: str, font: str, symbol_font: str = "") -> str:
    """Converts symbol-font text to Unicode. `symbol_font`, from PowerPoint, applies only to codes in `_OWN_CODES`."""

    def shown(char: str) -> str:
        if ord(char) in _OWN_CODES:
            return _FONTS.get(symbol_font or font, {}).get(ord(char) & 0xFF, "[symbol]")
        is_coded = font in _FONTS and ord(char) <= 0xFF and not char.isspace()
        return _FONTS[font].get(ord(char), "[symbol]") if is_coded else char

    return text if text.isascii() and font not in _FONTS else "".join(map(shown, text))
