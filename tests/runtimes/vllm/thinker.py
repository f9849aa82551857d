"""SmolLM2's weights under a template in Qwen3's wire format, which opens a thought."""

TEMPLATE = """\
{%- if tools -%}
{{ '<|im_start|>system\\nTools: ' + (tools | tojson) + '<|im_end|>\\n' }}
{%- endif -%}
{%- for message in messages -%}
{{ '<|im_start|>' + message.role + '\\n' }}
{%- if message.reasoning_content -%}
{{ '<think>\\n' + message.reasoning_content + '\\n</think>\\n\\n' }}
{%- endif -%}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] -%}
{{ '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor -%}
{{ '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|im_start|>assistant\\n<think>\\n' }}
{%- if enable_thinking is false -%}{{ '\\n</think>\\n\\n' }}{%- endif -%}
{%- endif -%}"""


def write(folder):
    from tests.runtimes.mlx.models import real_model

    markers = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
    return str(real_model(folder, template=TEMPLATE, markers=markers, special=False))
