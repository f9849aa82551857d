"""Small chat templates, one for each way in which published ones mark a thought."""


def chatml(assistant="{{ m.content }}", prompt="", before=""):
    return (
        before + "{% for m in messages %}<|im_start|>{{ m.role + '\n' }}"
        "{% if m.role == 'assistant' %}" + assistant + "{% else %}{{ m.content }}{% endif %}"
        "<|im_end|>{{ '\n' }}{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}" + prompt + "{% endif %}"
    )


def headed(thought, answer, start, end):
    """Each message starts with `start` and its role. `thought` and `answer` hold a `{}`."""
    return (
        "{% for m in messages %}{% if m.role == 'assistant' %}{% if m.thinking %}"
        + f"{start}assistant{thought.format('{{ m.thinking }}')}"
        + "{% endif %}"
        + f"{start}assistant{answer.format('{{ m.content }}')}"
        + "{% else %}"
        + f"{start}user: {{{{ m.content }}}}{end}"
        + "{% endif %}{% endfor %}{% if add_generation_prompt %}"
        + f"{start}assistant"
        + "{% endif %}"
    )


_BLOCK = (
    "{% if m.reasoning_content %}"
    "{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}{% endif %}{{ m.content }}"
)

PLAIN = chatml()
OPTIONAL = chatml(_BLOCK, "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}")
OPENED = chatml(_BLOCK, "<think>\n")
STRIPPING = chatml("{{ m.content.split('</think>')[-1] }}", "<think>\n")
PARTS = chatml(
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{% if part.type == 'thinking' %}[THINK]{{ part.thinking }}[/THINK]"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}"
)
WRAPPED = chatml(
    "{% if m.reasoning %}<|START_THINKING|>{{ m.reasoning }}<|END_THINKING|>{% endif %}"
    "<|START_RESPONSE|>{{ m.content }}<|END_RESPONSE|>"
)
GLIMMER = headed(
    " to=self<|message|>{}<|eom|>", " to=user<|message|>{}<|eot|>", "<|start|>", "<|eot|>"
)
HARMONY = headed(
    "<|channel|>analysis<|message|>{}<|end|>",
    "<|channel|>final<|message|>{}<|return|>",
    "<|start|>",
    "<|end|>",
)
