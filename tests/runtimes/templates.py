"""Small chat templates in the wire formats of reasoning models."""

_TOOLS = "{%- for tool in tools or [] -%}{{ tool.function.name + '\\n' }}{%- endfor -%}"

_TURNS = (
    _TOOLS
    + """\
{%- for message in messages -%}
{{ '<|im_start|>' + message.role + '\\n' }}
{%- if message.reasoning_content -%}
{{ '<think>\\n' + message.reasoning_content + '\\n</think>\\n\\n' }}
{%- endif -%}
{{ message.content + '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|im_start|>assistant\\n' }}"""
)

_OFF = "{%- if enable_thinking is false -%}{{ '<think>\\n\\n</think>\\n\\n' }}"

THINK = _TURNS + _OFF + "{%- endif -%}{%- endif -%}"
"""The model opens its own thought, as Qwen3 does."""

OPENED = _TURNS + _OFF + "{%- else -%}{{ '<think>\\n' }}{%- endif -%}{%- endif -%}"
"""The prompt opens the thought, as Qwen3.5's does."""

GLIMMER = (
    _TOOLS
    + """\
{%- if enable_thinking is false -%}
{{ '<|start|>system<|message|>Do not think.<|im_end|>' }}
{%- endif -%}
{%- for message in messages -%}
{%- if message.reasoning_content -%}
{{ '<|start|>assistant to=self<|message|>' + message.reasoning_content + '<|eom|>' }}
{%- endif -%}
{{ '<|start|>' + message.role + (' to=user' if message.role == 'assistant' else '') }}
{{- '<|message|>' + message.content + '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|start|>assistant' }}{%- endif -%}"""
)

HARMONY = (
    _TOOLS
    + """\
{%- for message in messages -%}
{%- if message.reasoning_content -%}
{{ '<|start|>assistant<|channel|>analysis<|message|>' + message.reasoning_content + '<|end|>' }}
{%- endif -%}
{{ '<|start|>' + message.role + ('<|channel|>final' if message.role == 'assistant' else '') }}
{{- '<|message|>' + message.content + '<|end|>' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|start|>assistant' }}{%- endif -%}"""
)

MARKERS = ("<think>", "</think>", "<|start|>", "<|message|>", "<|eom|>", "<|channel|>")
"""Given spare ids in the test models. Harmony's <|end|> stays several ordinary tokens."""

# SmolLM2's unused control tokens were never trained, so it cannot copy them from an example.
_SPARE = ("Reason", "Answer", "###", "::", "END", "<gh_stars>")
RENAMES = dict(zip(_SPARE, MARKERS, strict=True))
