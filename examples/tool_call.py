"""Let a model call a Python function. The call's arguments always fit the function's signature.

With the demo model, it prints:

    weather({'city': 'Paris'}) gives 18 degrees in Paris
"""

from typing import Literal

import constrained


def weather(city: Literal["Paris", "Tokyo", "Lima"]) -> str:
    """Give today's temperature in a city."""
    return f"18 degrees in {city}"


# The demo model was not trained to call tools, so it is told to make one call of this tool.
with constrained.load() as model:
    reply = model.generate(
        "How warm is it in Paris?",
        tools=[weather],
        tool_choice="weather",
        parallel_tool_calls=False,
    )

call = reply.tool_calls[0]
print(f"{call.name}({call.arguments}) gives {weather(**call.arguments)}")
