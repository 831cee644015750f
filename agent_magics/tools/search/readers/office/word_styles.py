"""What Word works out from styles and lists: a paragraph's level as a heading, its number, and a run's looks."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import notation
from agent_magics.tools.search.readers.office.package import NOTHING, Part, child, is_on, is_set, value

_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}
_HEADING_NAME = re.compile(r"heading ?([1-9])")
_LEVELS = 9


class Styles:
    def __init__(self, document: Part) -> None:
        self._styles = {one.get("styleId", ""): one for one in document.root_of("styles").findall("style")}
        self._lineages: dict[str, list[Element]] = {}

    def lineage(self, key: str) -> list[Element]:
        """A style, and those that it is based on."""
        if key not in self._lineages:
            found, name = {}, key
            while name in self._styles and name not in found:
                found[name] = self._styles[name]
                name = value(found[name], "basedOn")
            self._lineages[key] = list(found.values())
        return self._lineages[key]

    def setting(self, owner: Element, *tags: str) -> Element:
        """A paragraph's (pPr) or run's (rPr) property: its own, or else its style's."""
        style = value(owner, tags[0], "pStyle" if tags[0] == "pPr" else "rStyle")
        for one in (owner, *self.lineage(style)):
            if (found := child(one, *tags)) is not NOTHING:
                return found
        return NOTHING

    def _names(self, paragraph: Element) -> list[str]:
        key = value(paragraph, "pPr", "pStyle")
        return [value(one, "name").lower() for one in self.lineage(key)] or [key.lower()]

    def is_title(self, paragraph: Element) -> bool:
        return self._names(paragraph)[0] == "title"

    def heading_level(self, paragraph: Element) -> int:
        """A paragraph's heading level, or 0 if it isn't a heading."""
        if level := value(self.setting(paragraph, "pPr", "outlineLvl")):
            return int(level) + 1 if int(level) < _LEVELS else 0
        return next((int(found[1]) for name in self._names(paragraph) if (found := _HEADING_NAME.fullmatch(name))), 0)


class Numbering:
    """Counts the items of lists, since a file stores only how to number them."""

    def __init__(self, document: Part, styles: Styles) -> None:
        root, self._styles, self._source = document.root_of("numbering"), styles, document.source
        self._lists = {one.get("numId", ""): one for one in root.findall("num")}
        self._schemes = {one.get("abstractNumId", ""): one for one in root.findall("abstractNum")}
        self._by_style = {value(one, "styleLink"): one for one in self._schemes.values()}
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        """The item counters of each scheme, since lists of one scheme continue each other's numbering."""
        self._started: set[tuple[Element, int]] = set()
        self._notes: Counter[str] = Counter()
        self._note_rules = {kind: list(document.root.iter(f"{kind}Pr")) for kind in ("footnote", "endnote")}

    def note_label(self, kind: str, reference: Element) -> str:
        """A label such as "footnote 3". It has no number if the file uses custom numbering."""
        styles = {value(rule, "numFmt") for rule in self._note_rules[kind]} - {""}
        style = styles.pop() if styles else "decimal" if kind == "footnote" else "lowerRoman"
        restarts = any(
            value(rule, "numRestart") not in ("", "continuous") or value(rule, "numStart") not in ("", "1")
            for rule in self._note_rules[kind]
        )
        if styles or restarts or style not in ("decimal", *_NUMERALS) or is_on(reference.get("customMarkFollows")):
            return kind
        self._notes[kind] += 1
        return f"{kind} {notation.numeral(self._notes[kind], _NUMERALS.get(style, '1'))}"

    def label(self, paragraph: Element) -> str:
        """A list item's indent and its bullet or number. Call it once per paragraph, since it advances the counters."""
        if (listed := self._lists.get(value(self._styles.setting(paragraph, "pPr", "numPr", "numId")))) is None:
            return ""
        scheme = self._schemes.get(value(listed, "abstractNumId"), NOTHING)
        if linked := value(scheme, "numStyleLink"):
            scheme = self._by_style.get(linked, scheme)
        overrides = {int(one.get("ilvl", 0)): one for one in listed.findall("lvlOverride")}
        levels = defaultdict(lambda: NOTHING, {int(one.get("ilvl", 0)): one for one in scheme.findall("lvl")})
        levels |= {depth: one for depth, owner in overrides.items() for one in owner.findall("lvl")}
        depth, counts = self._depth(paragraph, levels), self._counts[scheme]

        def start(of: int) -> int:
            return int(value(overrides.get(of, NOTHING), "startOverride") or value(levels[of], "start") or 0)

        def numeral(found: re.Match[str]) -> str:
            of = int(found[1]) - 1
            kind = "" if is_set(levels[depth], "isLgl") else value(levels[of], "numFmt")
            if kind not in (*_NUMERALS, "", "decimal", "none", "bullet"):
                self._source.leave_out("numbers a list in the style {}, which is read as 1, 2, 3.", kind)
            count = counts.setdefault(of, start(of))
            return "" if kind == "none" else notation.numeral(count, _NUMERALS.get(kind, "1"))

        if (listed, depth) not in self._started and value(overrides.get(depth, NOTHING), "startOverride"):
            counts.pop(depth, None)
        self._started.add((listed, depth))
        counts[depth] = counts.get(depth, start(depth) - 1) + 1
        for deeper in [one for one in counts if depth < min(one, int(value(levels[one], "lvlRestart") or one))]:
            del counts[deeper]
        is_bullet = value(levels[depth], "numFmt") == "bullet"
        label = "-" if is_bullet else re.sub(r"%([1-9])", numeral, value(levels[depth], "lvlText"))
        return f"{'  ' * depth}{label} " if label else ""

    def _depth(self, paragraph: Element, levels: dict[int, Element]) -> int:
        if given := value(self._styles.setting(paragraph, "pPr", "numPr", "ilvl")):
            return min(int(given), _LEVELS - 1)
        styles = [one.get("styleId") for one in self._styles.lineage(value(paragraph, "pPr", "pStyle"))]
        return next((depth for depth, level in levels.items() if value(level, "pStyle") in styles), 0)
