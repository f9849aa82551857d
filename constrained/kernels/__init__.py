"""The inner loops over all tokens, on a row of scores or a bitmask. They know nothing of formats.

`portable.py` defines them, in NumPy. `native.c` has quicker copies, which are built at install time
if there is a C compiler.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from . import portable as _chosen

if not TYPE_CHECKING:
    with suppress(ImportError):
        from . import native as _chosen

keep_ids, ban_ids, ban_bits = _chosen.keep_ids, _chosen.ban_ids, _chosen.ban_bits
top_token, exponentiate = _chosen.top_token, _chosen.exponentiate
write_bits, count_bits, list_bits = _chosen.write_bits, _chosen.count_bits, _chosen.list_bits
