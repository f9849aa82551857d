"""Runtimes for a model that another program serves: llama-server and Ollama.

They take a server's address, and give `Model` the same sessions as any other runtime. The server
generates with no mask, and is asked again wherever the loop chooses another token than it did.

Read `session.py` first. `llama_server.py` and `ollama.py` each speak one server's API.
"""
