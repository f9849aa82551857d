"""The adapter for Transformers. It takes a model's folder, and gives scores for any history.

Read `runtime.py` first. Each of its sessions has a cache from `cache.py`. `processor.py` is the
drop-in processor for a user's own call to `generate`.
"""
