"""The parts of the vLLM plugin. They take vLLM's requests, and give it packed token masks.

Read `scheduler.py` first: it gives each request a `grammar.py` in vLLM's engine. `frontend.py` runs
in the server's process, where it checks requests and passes their tools on. `requests.py` defines
what a request may say. `logits_processor.py` and `rows.py` serve vLLM's first model runner.
"""
