"""The words by which a text is found. Spellings that a person would take for the same are made the same."""

from __future__ import annotations

import re
import unicodedata

from agent_magics.core.scripts import UNSPACED

# Accents, the vowel marks of Hebrew and Arabic, Arabic's stretching line, and soft hyphens. The marks of Indic
# scripts, Thai and Japanese make other letters, so they stay.
_OPTIONAL_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed\u00ad\u200d\u2060]"
)
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ŧ": "t", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | {"ٱ": "ا", "ى": "ي", "ی": "ي", "ک": "ك"}
)
_RAISED, _LOWERED = re.compile("[⁰¹²³⁴-⁹]+"), re.compile("[₀-₉]+")
_UNSPACED_RUN = re.compile(rf"[{UNSPACED}](?:\n?[{UNSPACED}])*")
_BROKEN = re.compile(r"(?<![^\W_])([^\W\d_]++)[-\u2010][ \t]*\n[ \t]*(?=([^\W\d_]+))")
_FORMULA = re.compile(r"(?<![^\W_])[^\W\d_]++(?:[_^]\d++[^\W\d_]*+)++")
_SOFT_BREAK = re.compile("\u00ad[ \t]*\n")


def searchable(text: str) -> str:
    """Normalises a passage or a query, and appends joined forms of words hyphenated across lines, and of H_2O."""
    if not text.isascii():
        text = _LOWERED.sub(r"_\g<0>", _RAISED.sub(r"^\g<0>", _SOFT_BREAK.sub("-\n", text)))
        bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN_LETTERS)
        text = _UNSPACED_RUN.sub(_pairs, unicodedata.normalize("NFC", bare))
    broken = map("".join, _BROKEN.findall(text)) if "\n" in text else ()
    return " ".join([text, *broken, *(re.sub("[_^]", "", formula) for formula in _FORMULA.findall(text))])


def _pairs(found: re.Match[str]) -> str:
    """Where a script has no spaces, each character and each pair of neighbours counts as a word."""
    run = found[0].replace("\n", "")
    return " ".join(["", *run, *(run[place : place + 2] for place in range(len(run) - 1)), ""])
