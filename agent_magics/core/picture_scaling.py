"""Makes the copy of a picture that a model gets. A large one is worked on in strips, so it is never copied whole."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from typing import Any

from agent_magics.core import extras, limits
from agent_magics.core.parts import Picture

_STRIP_PIXELS = 2_000_000
_ORIENTATION = 0x0112


def strips(image: Any, multiple: int = 1) -> Iterator[Any]:
    """Cuts the image into strips from the top. The height of each but the last is a multiple of `multiple`."""
    rows = max(_STRIP_PIXELS // (max(image.width, 1) * multiple), 1) * multiple
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def fitted(image: Any, fingerprint: str) -> Picture:
    from PIL import Image, ImageOps

    image.load()  # loading turns a TIFF upright, and so may change its size
    factor = max(max(image.size) * 2 // (3 * limits.PICTURE_PIXELS), 1)  # smoother scaling does the last third
    # Servers drop transparency, which would leave dark lines on black.
    flat, top = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)), "white"), 0
    span = _span(image) if image.mode.startswith(("I", "F")) else None
    for strip in strips(image, factor):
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
    for levels in map(numpy.asarray, strips(image)):
        known = levels[numpy.isfinite(levels)]
        ends += [float(known.min()), float(known.max())] if known.size else []
    return min(ends, default=0), max(ends, default=0)


def _stretched(strip: Any, low: float, high: float) -> Any:
    """Scales levels from `low`..`high` to black..white. A missing value is white, as in matplotlib."""
    import numpy
    from PIL import Image

    levels = (numpy.asarray(strip, "float64") - low) * (255 / (high - low or 1))
    return Image.fromarray(numpy.nan_to_num(levels, nan=255).clip(0, 255).round().astype("uint8"))
