"""Images for llama.cpp, through its multimodal library."""

from __future__ import annotations

import ctypes
import hashlib
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

import llama_cpp
from llama_cpp import mtmd_cpp as mtmd

from ...caching import Cache
from ...errors import ModelError
from ...loading.llama_logs import SILENT

if TYPE_CHECKING:
    from PIL.Image import Image

MEDIA_MARKER: str = mtmd.mtmd_default_marker().decode()

_IMAGE_BYTES = 4 * 2**20


class Tile:
    """A part of an image that the vision tower encodes at once."""

    def __init__(self, chunk: Any, image_hash: bytes, index: int):
        self.chunk = mtmd.mtmd_input_chunk_copy(chunk)
        weakref.finalize(self, mtmd.mtmd_input_chunk_free, self.chunk)
        self.image_hash = image_hash
        self.index = index
        self.size: int = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
        # Fewer than `size` in models that give an image's tokens rows and columns.
        self.positions: int = mtmd.mtmd_input_chunk_get_n_pos(chunk)


class Projector:
    """A model's vision tower. It keeps the embeddings of the last few images."""

    def __init__(self, path: Path, llm: llama_cpp.Llama):
        if not llm.verbose:
            mtmd.mtmd_helper_log_set(SILENT, None)
        settings = mtmd.mtmd_context_params_default()
        settings.use_gpu = llm.model_params.n_gpu_layers > 0
        settings.n_threads = llm.n_threads_batch
        settings.print_timings = llm.verbose
        settings.warmup = False
        self._context = mtmd.mtmd_init_from_file(bytes(path), llm.model, settings)
        if not self._context:
            raise ModelError(f"cannot load {path}: it is damaged, or not this model's projector")
        self.close = weakref.finalize(self, mtmd.mtmd_free, self._context)
        if not mtmd.mtmd_support_vision(self._context):
            raise ModelError(f"the projector {path} does not take images")
        self._llm = llm
        self._embeddings: Cache[bytes, dict[int, Any]] = Cache(_IMAGE_BYTES)

    def split(self, image: Image) -> list[int | Tile]:
        """Return the tiles of `image`, among the tokens that the model expects around them."""
        pixels = image.tobytes()
        image_hash = hashlib.sha256(repr(image.size).encode() + pixels).digest()
        data = (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels)
        marker = MEDIA_MARKER.encode()
        text = mtmd.mtmd_input_text(marker, len(marker), add_special=False, parse_special=True)
        bitmap = mtmd.mtmd_bitmap_init(*image.size, data)
        chunks = mtmd.mtmd_input_chunks_init()
        try:
            bitmaps = (mtmd.mtmd_bitmap_p_ctypes * 1)(bitmap)
            if mtmd.mtmd_tokenize(self._context, chunks, ctypes.byref(text), bitmaps, 1):
                raise ModelError(f"the projector refused an image of {image.width}x{image.height}")
            pieces: list[int | Tile] = []
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                chunk = mtmd.mtmd_input_chunks_get(chunks, index)
                if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                    count = ctypes.c_size_t()
                    tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
                    pieces += tokens[: count.value]
                else:
                    pieces.append(Tile(chunk, image_hash, index))
            return pieces
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)

    def evaluate(self, tile: Tile, position: int, sequence: int) -> int:
        """Append `tile` to a `sequence` that ends at `position`. Return llama.cpp's status."""
        most = llama_cpp.llama_n_ubatch(self._llm.ctx)
        if tile.size > most and mtmd.mtmd_decode_use_non_causal(self._context, tile.chunk):
            raise ModelError(
                f"this model reads an image's {tile.size} tokens at once, and a batch holds "
                f"{most}; load it with n_batch, n_ubatch and context of at least {tile.size}"
            )
        encoded = self._embeddings.fetch(tile.image_hash, dict)
        if tile.index not in encoded:
            encoded[tile.index] = self._encode(tile)
        status: int = mtmd.mtmd_helper_decode_image_chunk(
            self._context,
            self._llm.ctx,
            tile.chunk,
            encoded[tile.index],
            position,
            sequence,
            self._llm.n_batch,
            ctypes.byref(llama_cpp.llama_pos()),
            mtmd.mtmd_helper_post_decode_callback(),
            None,
        )
        return status

    def _encode(self, tile: Tile) -> Any:
        if status := mtmd.mtmd_encode_chunk(self._context, tile.chunk):
            raise ModelError(f"llama.cpp failed to encode an image (status {status})")
        embedding = (
            ctypes.c_float * (tile.size * llama_cpp.llama_model_n_embd_inp(self._llm.model))
        )()
        ctypes.memmove(
            embedding, mtmd.mtmd_get_output_embd(self._context), ctypes.sizeof(embedding)
        )
        return embedding
