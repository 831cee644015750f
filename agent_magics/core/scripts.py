"""Where a word ends, in writing systems with and without spaces."""

import re

# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese, and Korean, which joins its particles to a word.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff"
)
SPACED_LETTER = rf"[^\W_{UNSPACED}]"
"""A pattern for a letter or digit that would run into a word beside it."""


def whole_word(pattern: str, word: str) -> str:
    """Adds word boundaries to a word's pattern, except at an end that is in a script written without spaces."""
    joins = f"(?:{SPACED_LETTER}|_)"
    before, after = (not re.match(f"[{UNSPACED}]", edge) for edge in (word[:1], word[-1:]))
    return f"{f'(?<!{joins})' if before else ''}{pattern}{f'(?!{joins})' if after else ''}"
