"""Reading the text of a PDF file, and drawing those of its pages that are scans."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..extras import requiring
from .errors import InputError

with requiring("pdf"):
    import pypdfium2

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PAGES = 1_000

_LONGEST_SIDE = 1_600
# A scanner may stamp a page number or its own name on a scan.
_MOST_CHARACTERS_ON_A_SCAN = 40
# PDFium must not be called from two threads at once, even for different files.
_PDFIUM = threading.Lock()


def read_pdf(path: Path) -> tuple[str, tuple[int, ...]]:
    """Returns the text of a PDF file, and the numbers of the pages that are only pictures."""
    texts, scans = [], []
    with _opened(path) as pdf:
        if len(pdf) > MAX_PAGES:
            raise InputError(f"{path} has {len(pdf):,} pages, and the limit is {MAX_PAGES:,}")
        for number, page in enumerate(pdf, 1):
            text = page.get_textpage().get_text_bounded().strip()
            # PDFium writes U+0002 for a hyphen that it takes to divide a word between lines.
            texts.append(text.replace("\r\n", "\n").replace("\x02", "-\n"))
            if len(text) <= _MOST_CHARACTERS_ON_A_SCAN and _is_picture(page, has_text=bool(text)):
                scans.append(number)
            page.close()
    return "\n\n".join(filter(None, texts)), tuple(scans)


def draw_pages(path: Path, numbers: Sequence[int]) -> list[Image]:
    """Returns a picture of each of these pages, which are counted from 1."""
    with _opened(path) as pdf:
        pictures = []
        for page in (pdf[number - 1] for number in numbers):
            bitmap = page.render(scale=_LONGEST_SIDE / max(page.get_size()))
            pictures.append(bitmap.to_pil().copy())
            bitmap.close()
        return pictures


def _is_picture(page: pypdfium2.PdfPage, *, has_text: bool) -> bool:
    """A page with no text is a picture unless it is blank. Else an image must half fill it."""
    if not has_text:
        return any(each.type != pypdfium2.raw.FPDF_PAGEOBJ_TEXT for each in page.get_objects())
    width, height = page.get_size()
    boxes = (each.get_bounds() for each in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    return any(2 * (right - left) * (top - low) > width * height for left, low, right, top in boxes)


@contextmanager
def _opened(path: Path) -> Iterator[pypdfium2.PdfDocument]:
    try:
        with _PDFIUM, pypdfium2.PdfDocument(path) as pdf:
            yield pdf
    except pypdfium2.PdfiumError as cause:
        problem = "needs a password" if "password" in str(cause) else "is damaged, or is no PDF"
        raise InputError(f"{path} {problem}") from cause
