"""The parts of an Office file. Only parts inside the archive are ever opened."""

from __future__ import annotations

import functools
import posixpath
import zipfile
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from agent_magics.tools.search.readers.source import Source, Unreadable

_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_PIECE_BYTES = 100_000
_SPACE_AROUND = {"t": 0, "v": len(" | ")}  # the elements that hold text, and a cell's value
NOTHING = Element("")
"""Stands for a part or an element that a file lacks."""


class Relation(NamedTuple):
    kind: str
    target: str
    """The name of a part or, for an external one, an address."""
    is_external: bool


def main_part(source: Source, tag: str, program: str, suffix: str) -> Part:
    """Opens an Office file, and gives the part that holds the document, whose root must have that tag."""
    if source.file.read(len(_OLD_CONTAINER)) == _OLD_CONTAINER:
        raise Unreadable(
            f"{source.name} is encrypted, or in {program}'s old format. Save it as {suffix}, with no password."
        )
    part = Part(Package(source), "").related("officeDocument")
    if not part or part.root.tag != tag:
        raise ValueError(f"it has no {tag}")
    return part


class Package:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._archive = zipfile.ZipFile(source.file)
        self._entries = {unquote(one.filename).replace("\\", "/").lower(): one for one in self._archive.infolist()}
        self._parts: dict[str, Part] = {}
        self._unpacked = 0
        self._check_size(sum(one.file_size for name, one in self._entries.items() if name.endswith((".xml", ".rels"))))

    def _check_size(self, size: int) -> None:
        if size > (most := self.source.allowance.unpacked_bytes):
            raise self.source.too_long(f"unpacks to over {most:,} bytes")

    def part(self, name: str) -> Part | None:
        return self._parts.setdefault(name, Part(self, name)) if name.lower() in self._entries else None

    def parse(self, name: str, take_row: Callable[[Element], None] | None = None) -> Element:
        """Parses an XML part. Names lose their namespaces, which differ between editions of the format.

        `take_row` gets each row of a sheet as it ends, and the tree doesn't keep it.
        """
        entry = self._entries[name.lower()]
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is packed in an unusual way")  # zipfile would unpack other methods without a limit
        self._unpacked += entry.file_size
        self._check_size(self._unpacked)
        builder, parser, short = TreeBuilder(), expat.ParserCreate(namespace_separator=" "), functools.cache(_short)
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_entities
        parser.StartElementHandler = lambda tag, given: builder.start(
            short(tag), {short(key): value for key, value in given.items()} if given else given
        )
        chars = 0

        def end(tag: str) -> None:
            nonlocal chars
            element = builder.end(tag)
            if element.text and element.tag in _SPACE_AROUND:
                chars += len(element.text) + _SPACE_AROUND[element.tag]
            elif take_row and element.tag == "row":
                take_row(element)
                element.clear()

        parser.EndElementHandler = end
        parser.CharacterDataHandler = builder.data
        with self._archive.open(entry) as file:
            while piece := file.read(_PIECE_BYTES):
                self.source.expect(chars // 2)  # a text box is stored twice, and a number with more digits
                parser.Parse(piece)
        parser.Parse(b"", True)
        return builder.close()


class Part:
    def __init__(self, package: Package, name: str) -> None:
        self.package, self.name, self.source = package, name, package.source

    @functools.cached_property
    def root(self) -> Element:
        return self.package.parse(self.name)

    @functools.cached_property
    def _relations(self) -> dict[str, Relation]:
        folder, name = posixpath.split(self.name)
        listing, found = self.package.part(posixpath.join(folder, "_rels", f"{name}.rels")), {}
        for one in listing.root if listing else ():
            target, is_external = one.get("Target", ""), one.get("TargetMode") == "External"
            inner = posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/")
            kind = one.get("Type", "").rpartition("/")[2]
            found[one.get("Id", "")] = Relation(kind, target if is_external else inner, is_external)
        return found

    def all_related(self, kind: str) -> list[Part]:
        found = (self.by_id(key) for key, relation in self._relations.items() if relation.kind == kind)
        return [part for part in found if part]

    def related(self, kind: str) -> Part | None:
        return next(iter(self.all_related(kind)), None)

    def root_of(self, kind: str) -> Element:
        return part.root if (part := self.related(kind)) else NOTHING

    def by_id(self, key: str | None) -> Part | None:
        relation = self._relations.get(key or "")
        return self.package.part(relation.target) if relation and not relation.is_external else None

    def address(self, key: str | None) -> str:
        relation = self._relations.get(key or "")
        return relation.target if relation and relation.is_external else ""


def _short(name: str) -> str:
    """An XML name without its namespace. A relation's id keeps "r:", since an element may have another id too."""
    namespace, _, local = name.rpartition(" ")
    return f"r:{local}" if namespace.endswith("/relationships") and local[0].islower() else local


def _refuse_entities(*declaration: object) -> None:
    raise ValueError("it declares XML entities, as no Office program does")


def child(element: Element, *tags: str) -> Element:
    """The first child with the first tag, then its child with the next, and so on."""
    for tag in tags:
        found = element.find(tag)
        element = NOTHING if found is None else found
    return element


def value(element: Element, *tags: str) -> str:
    return child(element, *tags).get("val", "")


def is_on(text: str | None) -> bool:
    return text in ("1", "true", "on")


def is_set(element: Element, *tags: str) -> bool:
    """Whether an on/off element is on. One that is present without a value is on."""
    switch = child(element, *tags)
    return switch is not NOTHING and is_on(switch.get("val", "1"))


def chosen(alternatives: Element) -> Element:
    """The first alternative of an AlternateContent element, which holds one thing for newer and older programs."""
    return alternatives[0] if len(alternatives) else NOTHING
