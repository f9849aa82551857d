"""The subcommands of `constrained`, each a module with a click `command`.

A command reads flags and files, calls the library, and prints or stores what comes back. Read
`generate.py` first, and `requesting.py` for the flags that it shares with the others. `batch`,
`extract` and `eval` store their results through `results.py`, which lets a killed run go on.
"""
