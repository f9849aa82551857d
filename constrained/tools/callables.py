"""Writes the definition of a tool that is given as a Python function or class."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import OptionError

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Returns|Raises):$|^:(?:param|return)", re.M)


class PythonTool(dict[str, Any]):
    """The definition of a function or class in OpenAI's form, from its signature and docstring.

    Its `convert` takes a call's arguments as JSON, and raises `ValueError` if a validator does.
    """

    def __init__(self, tool: Callable[..., Any]):
        from ..formats.schema.models import read_type  # Pydantic takes long to import.

        kind = tool if inspect.isclass(tool) else _stand_in(tool)
        schema, self.convert = read_type(kind)
        schema = {key: it for key, it in schema.items() if key not in ("title", "description")}
        text = inspect.cleandoc(kind.__doc__ or "")
        for name, field in schema.get("properties", {}).items():
            # This finds an argument's entry in a Google or Sphinx docstring, with its later lines.
            lead = rf"^( *)(?::param (?:\S+ )?{re.escape(name)}|{re.escape(name)}(?: \(.*?\))?):"
            found = re.search(rf"{lead}(.*(?:\n\1 +\S.*)*)", text, re.M)
            if isinstance(field, dict):
                field.pop("title", None)
                field |= {"description": " ".join(found[2].split())} if found else {}
        description = _SECTION.split(text)[0].strip()
        function = {"name": kind.__name__, "description": description, "parameters": schema}
        super().__init__(type="function", function=function)


def _stand_in(tool: Callable[..., Any]) -> Any:
    """Return a function with the signature of `tool` that does nothing.

    Pydantic calls the function whose arguments it validates, and the real tool must not run.
    """
    from ..formats.schema.typed_dicts import portable

    # What a partial has bound is not the model's to choose, or to see.
    function, bound = (tool.func, tool.keywords) if isinstance(tool, partial) else (tool, {})
    names = getattr(inspect.unwrap(function), "__globals__", None)
    if names is None:
        raise OptionError(f"a tool must be a definition, a function or a model, not {tool!r}")
    parameters = [it for it in inspect.signature(tool).parameters.values() if it.name not in bound]

    def stand_in(*arguments: Any, **keywords: Any) -> None:
        return None

    like: Any = stand_in
    like.__name__, like.__doc__ = function.__name__, function.__doc__
    like.__signature__ = inspect.Signature(parameters)
    like.__annotations__ = {
        it.name: it.annotation for it in parameters if it.annotation != it.empty
    }
    try:
        hints = typing.get_type_hints(like, names, include_extras=True)
    except NameError as error:
        raise OptionError(f"the tool {like.__name__!r} has an unknown type: {error}") from error
    like.__annotations__ = {name: portable(hint) for name, hint in hints.items()}
    return like
