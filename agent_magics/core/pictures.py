"""Makes pictures that every provider takes: upright PNG or JPEG, within the limits, with no camera data."""

from __future__ import annotations

import contextlib
import hashlib
import io
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agent_magics.core import extras, limits
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import read_bytes
from agent_magics.core.parts import Picture

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".avif")
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_HARMLESS_FIELDS = {"dpi", "Software"}  # other metadata may hold a location, a name or a rotation
_PHOTO_FORMATS = ("JPEG", "MPO", "PNG")
_KIND_OF_PAGE, _IS_PREVIEW = 254, 1  # a TIFF's tag, and its bit for a small copy of another page
_DOWNLOAD_SECONDS = 30
_STRIP_PIXELS = 2_000_000
_ORIENTATION = 0x0112


def _is_a(value: Any, module: str, kind: str) -> bool:
    """`isinstance` without importing the module: if it was never imported, the value can't be of its class."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _figure_of(value: Any) -> Any:
    """The matplotlib figure of a figure, axes or seaborn grid. None for anything else."""
    is_drawing = _is_a(value, "matplotlib.artist", "Artist") or _is_a(value, "seaborn.axisgrid", "_BaseGrid")
    return value.figure if is_drawing and _is_a(value.figure, "matplotlib.figure", "Figure") else None


def is_picture(value: Any) -> bool:
    is_displayed = _is_a(value, "IPython.core.display", "Image") and isinstance(value.data, bytes)
    return isinstance(value, Picture) or is_displayed or _is_a(value, "PIL.Image", "Image") or bool(_figure_of(value))


def from_value(value: Any) -> Picture:
    """Converts a value that `is_picture` accepts to a Picture."""
    if isinstance(value, Picture):
        return value
    if figure := _figure_of(value):
        drawn = io.BytesIO()
        dpi = min(figure.dpi, limits.PICTURE_PIXELS / max(figure.get_size_inches()))
        figure.savefig(drawn, format="png", dpi=dpi, bbox_inches="tight")
        return from_bytes(drawn.getvalue(), "The figure", _digest(*_plotted(figure)))
    if _is_a(value, "PIL.Image", "Image"):
        digest = hashlib.sha256(repr((value.size, value.getpalette())).encode() + b"\0")
        for strip in _strips(value):
            digest.update(strip.tobytes())
        return _fitted(value, digest.hexdigest()[:32])
    return from_bytes(value.data, "The image")


def from_file(path: Path) -> Picture:
    return from_bytes(read_bytes(path, limits.PICTURE_FILE_BYTES), str(path))


def from_address(address: str) -> Picture:
    """Loads a picture from a path, or from a data, file or web URL."""
    import urllib.request

    if not address.startswith(("data:", "file:", "http://", "https://")):
        return from_file(Path(address).expanduser())
    name = one_line(address, 60)
    try:
        request = urllib.request.Request(address, headers={"User-Agent": "agent_magics"})
        with urllib.request.urlopen(request, timeout=_DOWNLOAD_SECONDS) as response:
            return from_bytes(response.read(limits.PICTURE_FILE_BYTES + 1), name)
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise UsageError(f"Can't get the picture at {name} ({one_line(error, 100)}). Check the address.") from None


def from_bytes(data: bytes, name: str, fingerprint: str = "") -> Picture:
    """Decodes a single picture. Raises UsageError if the file has several pages."""
    with _opened(data, name) as image:
        if len(pages := _page_places(image, name)) > 1:
            raise UsageError(f"{name} has {len(pages)} pages, and only one picture fits here. Send it with --attach.")
        return _page(image, pages[0], data, name, fingerprint or _digest(data))


def pages_of(data: bytes, name: str, notice: Callable[[str], None]) -> list[Picture]:
    """Every page of a TIFF, or the one picture of another file."""
    with _opened(data, name) as image:
        if image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False):
            notice(f"{name} is an animation, and only its first frame is sent. Save any other as a picture.")
        whole = _digest(data)
        return [
            _page(image, place, data, name, _digest(f"{whole} {place}".encode()) if place else whole)
            for place in _page_places(image, name)
        ]


@contextlib.contextmanager
def _opened(data: bytes, name: str) -> Iterator[Any]:
    extras.require("docs", "A picture", "PIL")
    from PIL import Image

    if len(data) > limits.PICTURE_FILE_BYTES:
        raise UsageError(f"{name} is over the limit of {limits.PICTURE_FILE_BYTES:,} bytes. Save it smaller.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # Pillow warns of sizes we limit and metadata we drop
            with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
                yield image
    except UsageError:
        raise
    except Image.DecompressionBombError:
        raise UsageError(f"{name} has too many pixels to open. Save it smaller.") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise UsageError(f"{name} is damaged, or is none of {', '.join(_FORMATS)}. Save it as PNG or JPEG.") from None


def _page_places(image: Any, name: str) -> list[int]:
    from PIL import ImageSequence

    places = []
    for place, _ in enumerate(ImageSequence.Iterator(image) if image.format == "TIFF" else ()):
        if place == limits.PICTURE_PAGES:
            raise UsageError(f"{name} has over {limits.PICTURE_PAGES} pages. Split it.")
        places += [] if image.tag_v2.get(_KIND_OF_PAGE, 0) & _IS_PREVIEW else [place]
    return places or [0]


def _page(image: Any, place: int, data: bytes, name: str, fingerprint: str) -> Picture:
    image.seek(place)
    most = limits.PHOTO_FILE_PIXELS if image.format in _PHOTO_FORMATS else limits.PICTURE_FILE_PIXELS
    kind = image.format
    if kind == "WEBP":
        most = limits.WEBP_FILE_PIXELS
    elif image.info.get("progressive"):  # its decoder holds two bytes for each sample, whatever size is asked for
        samples = [across * down for _, across, down, _ in image.layer]
        most, kind = min(most, 2 * most * max(samples) // sum(samples)), "progressive JPEG"
    if image.width * image.height > most:
        raise UsageError(f"{name} has over {most:,} pixels, the limit for this {kind} file. Save it smaller.")
    image.draft(None, (limits.PICTURE_PIXELS,) * 2)  # a JPEG can be decoded at a fraction of its size
    image.load()
    is_small = max(image.size) <= limits.PICTURE_PIXELS and len(data) <= limits.PICTURE_BYTES
    if is_small and image.format == "PNG" and image.info.keys() <= _HARMLESS_FIELDS and _is_opaque(image):
        return Picture("image/png", data, fingerprint)
    return _fitted(image, fingerprint)


def _is_opaque(image: Any) -> bool:
    return bool(image.mode == "RGB" or (image.mode == "RGBA" and image.getextrema()[3][0] == 255))


def _strips(image: Any, multiple: int = 1) -> Iterator[Any]:
    """Cuts the image into strips from the top. The height of each but the last is a multiple of `multiple`."""
    rows = max(_STRIP_PIXELS // (max(image.width, 1) * multiple), 1) * multiple
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _fitted(image: Any, fingerprint: str) -> Picture:
    """The copy of a picture that a model gets. A large one is worked on in strips, so it is never copied whole."""
    from PIL import Image, ImageOps

    image.load()  # loading turns a TIFF upright, and so may change its size
    factor = max(max(image.size) * 2 // (3 * limits.PICTURE_PIXELS), 1)  # smoother scaling does the last third
    # Servers drop transparency, which would leave dark lines on black.
    flat, top = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)), "white"), 0
    span = _span(image) if image.mode.startswith(("I", "F")) else None
    for strip in _strips(image, factor):
        small = (_stretched(strip, *span) if span else strip).convert("RGBA").reduce(factor)
        flat.paste(small, (0, top), mask=small)
        top += small.height
    flat.thumbnail((limits.PICTURE_PIXELS,) * 2, Image.Resampling.LANCZOS)
    flat.getexif()[_ORIENTATION] = image.getexif().get(_ORIENTATION, 1)
    ImageOps.exif_transpose(flat, in_place=True)
    for kind, quality in (("PNG", 0), ("JPEG", 85), ("JPEG", 60), ("JPEG", 20))[image.format in ("JPEG", "MPO") :]:
        flat.save(saved := io.BytesIO(), kind, quality=quality)
        if saved.tell() <= limits.PICTURE_BYTES:
            break
    return Picture(f"image/{kind.lower()}", saved.getvalue(), fingerprint)


def _span(image: Any) -> tuple[float, float]:
    """The lowest and highest level of a picture of more than 8 bits, which converting would clip to white."""
    extras.require("docs", "A picture of more than 8 bits", "numpy")
    import numpy

    ends: list[float] = []
    for levels in map(numpy.asarray, _strips(image)):
        known = levels[numpy.isfinite(levels)]
        ends += [float(known.min()), float(known.max())] if known.size else []
    return min(ends, default=0), max(ends, default=0)


def _stretched(strip: Any, low: float, high: float) -> Any:
    """Scales levels from `low`..`high` to black..white. A missing value is white, as in matplotlib."""
    import numpy
    from PIL import Image

    levels = (numpy.asarray(strip, "float64") - low) * (255 / (high - low or 1))
    return Image.fromarray(numpy.nan_to_num(levels, nan=255).clip(0, 255).round().astype("uint8"))


def _digest(*pieces: bytes) -> str:
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()[:32]


def _plotted(figure: Any) -> Iterator[bytes]:
    """A figure's text, data and colours, for its fingerprint. Pixels vary with matplotlib's version and the fonts."""
    import numpy
    from matplotlib import collections, colors, image, lines, patches, text

    for drawn in figure.findobj(lambda artist: isinstance(artist, text.Text) and artist.get_visible()):
        yield from [drawn.get_text().encode(errors="replace")] if drawn.get_text() else []
    for artist in (
        one for axes in figure.axes for one in (*axes.lines, *axes.patches, *axes.collections, *axes.images)
    ):
        numbers: list[Any] = []
        if isinstance(artist, lines.Line2D):
            numbers = [artist.get_xydata(), colors.to_rgba(artist.get_color())]
        elif isinstance(artist, patches.Patch):
            numbers = [artist.get_patch_transform().transform(artist.get_path().vertices), artist.get_facecolor()]
        elif isinstance(artist, collections.Collection):
            numbers = [artist.get_offsets(), artist.get_facecolor(), *(path.vertices for path in artist.get_paths())]
        elif isinstance(artist, image.AxesImage):
            numbers = [artist.get_array()]
        looks = (getattr(artist, name, str)() for name in ("get_cmap", "get_marker", "get_drawstyle"))
        yield repr([getattr(look, "name", look) for look in looks if isinstance(look, str | colors.Colormap)]).encode()
        yield str(artist.get_linestyle() if isinstance(artist, lines.Line2D) else "").encode()
        yield from (numpy.asarray(some, "float32").tobytes() for some in numbers)
