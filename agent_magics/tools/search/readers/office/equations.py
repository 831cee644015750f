"""Office's equations, each as one line of text."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers.notation import shifted, term
from agent_magics.tools.search.readers.office.package import child, is_set, value

_FUNCTION_APPLICATION = "\u2061"
_SIGNS = "=≈≠<>≤≥+-−±,"


def as_text(element: Element) -> str:
    def part(tag: str) -> str:
        return as_text(child(element, tag)).strip()

    def sign(tag: str, default: str) -> str:
        return child(element, f"{element.tag}Pr", tag).get("val", default)

    def each(tag: str, separator: str) -> str:
        return separator.join(as_text(one) for one in element.findall(tag))

    def limits() -> str:
        return "".join(mark + term(text) for mark, text in (("_", part("sub")), ("^", part("sup"))) if text)

    match element.tag:
        case "t":
            return (element.text or "").replace(_FUNCTION_APPLICATION, " ")
        case "del" | "moveFrom":
            return ""
        case "f":
            between = " over " if value(element, "fPr", "type") == "noBar" else "/"
            return term(part("num")) + between + term(part("den"))
        case "sSup" | "sSub" | "sSubSup":
            is_compound = any(one.tag in ("sSup", "sSubSup", "rad", "nary") for one in child(element, "e"))
            return (term(part("e")) if is_compound else part("e")) + limits() + " "
        case "sPre":
            return f" {limits()} {part('e')}"
        case "rad":
            degree = "" if is_set(element, "radPr", "degHide") else part("deg")
            return f"root({degree}, {part('e')})" if degree else f"sqrt({part('e')})"
        case "nary":
            return f"{sign('chr', '∫')}{limits()} {term(part('e'))}"
        case "d":
            return sign("begChr", "(") + each("e", sign("sepChr", "|")).strip() + sign("endChr", ")")
        case "func":
            inner = part("e")
            is_in_brackets = [one.tag for one in child(element, "e") if one.tag != "ctrlPr"] == ["d"]
            return f" {part('fName')}{inner if is_in_brackets else f'({inner})'}"
        case "limLow" | "limUpp":
            return part("e") + shifted(part("lim"), "_" if element.tag == "limLow" else "^")
        case "acc":
            return term(part("e")) + sign("chr", "\u0302")
        case "bar":
            return f"bar({part('e')})"
        case "m":
            return f"[{each('mr', '; ')}]"
        case "mr":
            return each("e", ", ")
        case "eqArr":
            return each("e", "; ")
        case "oMathPara":
            return each("oMath", "\n")
    pieces = [(one.tag, text) for one in element if (text := as_text(one))]
    text = "".join(
        f"({text})" if tag == "f" and _has_factor_beside(pieces, place) else text
        for place, (tag, text) in enumerate(pieces)
    )
    return " ".join(text.split()) if element.tag == "oMath" else text


def _has_factor_beside(pieces: list[tuple[str, str]], place: int) -> bool:
    """Whether a fraction needs brackets, as it doesn't between signs such as = and +."""
    before = pieces[place - 1][1].rstrip()[-1:] if place else ""
    after = pieces[place + 1][1].lstrip()[:1] if place + 1 < len(pieces) else ""
    return before not in _SIGNS or after not in _SIGNS
