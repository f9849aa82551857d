"""Get a Pydantic object from a model.

With the demo model, it prints:

    Maria Lopez is 36
"""

from pydantic import BaseModel

import constrained


class Person(BaseModel):
    name: str
    age: int


with constrained.load() as model:
    reply = model.generate("Extract the name and age: Maria Lopez is 36 years old.", Person)

print(f"{reply.parsed.name} is {reply.parsed.age}")
