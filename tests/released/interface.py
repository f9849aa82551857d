"""The public names, keywords and flags of the installed package, as lines.

`python tests/released/interface.py` on a release wrote the file that is named after its commit.
"""

import inspect
from importlib import import_module

import click

_SUBMODULES = ("llamacpp", "mlx", "transformers", "vllm", "demo", "probe")
MODULES = ["constrained", *(f"constrained.{name}" for name in _SUBMODULES)]


def _callable(name, value):
    try:
        parameters = list(inspect.signature(value).parameters.values())
    except (TypeError, ValueError):
        return
    for at, each in enumerate(parameters):
        if each.kind is each.KEYWORD_ONLY:
            yield f"{name}({each.name}=)"
        elif each.kind is each.POSITIONAL_OR_KEYWORD and not each.name.startswith("_"):
            yield f"{name}({at}: {each.name})"


def _command(name, command):
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    context = click.Context(command)
    for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _command(f"{name} {inner}", command.get_command(context, inner))


def lines():
    for module in map(import_module, MODULES):
        for name in getattr(module, "__all__", ()):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            yield from _callable(path, value)
            for member in vars(value) if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    yield f"{path}.{member}"
                    yield from _callable(f"{path}.{member}", getattr(value, member))
    yield from (f"option {name}" for name in import_module("constrained.options").OPTION_NAMES)
    yield from (f"family {name}" for name in import_module("constrained").FAMILIES)
    yield from _command("constrained", import_module("constrained.cli").cli)
    yield from _command("constrained-suite", import_module("constrained_suite.cli")._commands())


if __name__ == "__main__":
    print(*sorted(set(lines())), sep="\n")
