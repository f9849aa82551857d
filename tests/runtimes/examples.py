"""The formats and prompts that the runtime tests share."""

import json

from pydantic import BaseModel, ConfigDict


class Person(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    age: int


ADA = '{"name": "Ada", "age": 36}'
PARSED_ADA = Person(name="Ada", age=36)

RESULT = {
    "type": "object",
    "properties": {"result": {"type": "integer"}},
    "required": ["result"],
    "additionalProperties": False,
}
CLOCK = {
    "type": "function",
    "function": {
        "name": "clock",
        "parameters": {"type": "object", "properties": {"zone": {"type": "string"}}},
    },
}


def user(text):
    return [{"role": "user", "content": text}]


def primed(question):
    """Three worked examples, after which SmolLM2 writes a thought and its markers by itself."""
    messages = []
    for left, right in ((12, 11), (25, 14), (31, 13)):
        product = left * right
        messages += user(
            f"The note says that {left} x {right} = {product}. What is {left} x {right}?"
        )
        messages.append(
            {
                "role": "assistant",
                "reasoning_content": f"The note gives {product}, so I will report {product}.",
                "content": json.dumps({"result": product}),
            }
        )
    return messages + user(question)


QUESTION = "The note says that 19 x 27 = 513. What is 19 x 27?"
