"""Reads the images of a request."""

from __future__ import annotations

import base64
import binascii
import io
import os
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np

from ..errors import OptionError
from ..extras import requiring
from ..files import expand_home

with requiring("llamacpp"):
    from PIL import Image, ImageOps, UnidentifiedImageError

# Longer than a path with no dot in it is likely to be.
_BARE_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]{80,}=*\s*")


def read_image(source: object) -> Image.Image:
    """Read a path, a `data:` or `file:` URL, base64, bytes or a PIL image, upright and in RGB."""
    file = source if isinstance(source, Image.Image) else _file_of(source)
    name = f"the image {file}" if isinstance(file, Path) else "an image"
    try:
        if isinstance(file, Image.Image):
            return _as_rgb(file)
        with Image.open(file) as image:
            return _as_rgb(image)
    except UnidentifiedImageError as cause:
        raise OptionError(f"cannot read {name}: it is in no known image format") from cause
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
        reason = getattr(cause, "strerror", None) or cause
        raise OptionError(f"cannot read {name}: {reason}") from cause


def _file_of(source: object) -> Path | io.BytesIO:
    """Return the path or the bytes that `source` stands for. A remote URL is refused."""
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    if isinstance(source, os.PathLike):
        return Path(source)
    if not isinstance(source, str):
        raise OptionError(f"an image is a path, bytes or a PIL image, not {type(source).__name__}")
    if source.startswith(("http://", "https://")):
        raise OptionError(f"remote images are not fetched; download {source} and pass the file")
    if source.startswith("file:"):
        return Path(url2pathname(urlsplit(source).path))
    if _BARE_BASE64.fullmatch(source) and not os.path.exists(source):  # noqa: PTH110
        source = f"data:;base64,{source}"
    if not source.startswith("data:"):
        return expand_home(source)
    try:
        return io.BytesIO(base64.b64decode(source.partition(",")[2]))
    except (binascii.Error, ValueError) as cause:
        raise OptionError(f"an image's data URL is not base64: {cause}") from cause


def _as_rgb(image: Image.Image) -> Image.Image:
    """Return `image` turned upright, in 8-bit RGB, and on white if it is transparent."""
    if not (image.width and image.height):
        raise ValueError("it has no pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips 16 bits, which turns nearly everything white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
