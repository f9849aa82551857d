"""Keep your own llama-cpp-python call, and add a logits processor to it.

With the demo model, it prints:

    {'capital': 'Paris'}
"""

from llama_cpp import Llama

from constrained import demo
from constrained.llamacpp import logits_processor

schema = {
    "type": "object",
    "properties": {"capital": {"enum": ["Berlin", "Madrid", "Paris"]}},
    "required": ["capital"],
    "additionalProperties": False,
}
messages = [{"role": "user", "content": "What is the capital of France? Answer in JSON."}]

llm = Llama(str(demo.model_path()), verbose=False)
processor = logits_processor(llm, schema, max_tokens=32)
llm.create_chat_completion(messages, logits_processor=processor, max_tokens=32, temperature=0)
print(processor.reply().parsed)
