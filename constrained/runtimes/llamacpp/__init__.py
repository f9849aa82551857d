"""The adapter for llama-cpp-python. It takes a GGUF file, and gives scores for any history.

Read `runtime.py` first. It hands each batch to `memory.py`, which shares llama.cpp's cache among
the `slots.py` of several requests. `requests.py` serves only the drop-in logits processor.
"""
