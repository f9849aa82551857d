"""Reads the tools of a request.

This package takes tools as users have them: definitions in any API's form, functions and Pydantic
models. It gives each tool's name, the schema of its arguments, and the definition in OpenAI's
form, which chat templates expect. Read `definitions.py` first.
"""

from .definitions import (
    ToolChoice,
    check_nesting,
    in_openai_form,
    read_choice,
    read_tools,
    schema_of,
    tool_name,
    validated,
)

__all__ = [
    "ToolChoice",
    "check_nesting",
    "in_openai_form",
    "read_choice",
    "read_tools",
    "schema_of",
    "tool_name",
    "validated",
]
