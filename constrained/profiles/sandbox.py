"""Sets up Jinja's sandbox, with the extras that chat templates expect of their host."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..checkpoints import checkpoint


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training masks, and changes nothing in a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        """Parse a `{% generation %}` block into a node that only renders its body."""
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _OwnList(list[Any]):
    """A list that a template made itself, and so may change."""


class _Compiler(CodeGenerator):
    """Compiles each list literal of a template to an `_OwnList`."""

    def visit_List(self, node: nodes.List, frame: Frame) -> None:
        """Compile a list literal so that it makes a list which the template may change."""
        self.write("environment.own_list(")
        super().visit_List(node, frame)
        self.write(")")


class _Sandbox(ImmutableSandboxedEnvironment):
    """A sandbox in which a template may change only its own lists, as Kimi K2's needs to."""

    code_generator_class = _Compiler
    own_list = _OwnList

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up an attribute for a template, at a point where a long render can be stopped."""
        checkpoint()  # Each turn of a template's loops comes through here or through `getitem`.
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look up an item for a template, at a point where a long render can be stopped."""
        checkpoint()
        return super().getitem(obj, argument)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Allow what Jinja's sandbox does, and `append` and `pop` on a template's own lists."""
        changes_own_list = isinstance(obj, _OwnList) and attr in ("append", "pop")
        return changes_own_list or super().is_safe_attribute(obj, attr, value)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Write `value` as JSON, for the `tojson` filter of chat templates."""
    # Jinja's own filter sorts keys and escapes HTML, which no model was trained on.
    value = list(value) if isinstance(value, Iterator) else value  # The `map` filter gives one.
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    """Raise a Jinja error with `message`, for a template that refuses its input."""
    raise jinja2.TemplateError(message)


def _strftime_now(pattern: str) -> str:
    """Return the local date and time in the `strftime` format `pattern`, for a template."""
    return datetime.now().strftime(pattern)


SANDBOX = _Sandbox(
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=[_GenerationTag, loopcontrols],
    optimized=False,  # The optimizer would fold a list literal into a plain list.
)
SANDBOX.filters["tojson"] = _tojson
SANDBOX.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
