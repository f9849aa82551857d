"""The adapter for mlx-lm and mlx-vlm. It takes a model's folder, and gives scores for any history.

Read `runtime.py` first. Each of its sessions has a cache from `context.py` or `vision.py`.
`processor.py` and `stream.py` serve the drop-in processor and the wrappers in `constrained.mlx`.
"""
