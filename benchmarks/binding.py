"""Immediate against deferred binding, on real weights and text alone.

SmolLM2-135M does not reason by itself, so three worked turns prime it with Muse Glimmer's wire
format, whose markers it then spells in ordinary tokens. Decoding is greedy.

    python -m benchmarks.binding [--threads N] [--show]
"""

from __future__ import annotations

import argparse
import re
from collections import Counter
from typing import Any

import constrained
from constrained_suite.parsing import parse

MAX_TOKENS = 160
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}

EXAMPLES = [
    ("What is the capital of Norway?", "The capital of Norway is Oslo.", "Oslo"),
    (
        "Sam has 6 pens and buys 3 more. How many pens does he have?",
        "He has 6 and gets 3 more. 6 + 3 = 9.",
        "9",
    ),
    (
        "The cup is on the shelf and the key is in the drawer. Where is the key?",
        "The text says that the key is in the drawer.",
        "drawer",
    ),
]

# Ten facts, ten sums and ten readings, with the answers accepted for each. Model-labelled.
QUESTIONS = {
    "What is the capital of France?": "paris",
    "What is the capital of Japan?": "tokyo",
    "What is the capital of Egypt?": "cairo",
    "Which planet is the largest in the solar system?": "jupiter",
    "Who wrote Romeo and Juliet?": "shakespeare|william shakespeare",
    "What language is spoken in Brazil?": "portuguese",
    "Which ocean is the largest?": "pacific|pacific ocean",
    "What is the chemical symbol for gold?": "au",
    "Which month comes after March?": "april",
    "On which continent is Kenya?": "africa",
    "Mia has 4 apples and buys 3 more. How many apples does she have?": "7",
    "A box holds 10 eggs and 2 break. How many eggs are left?": "8",
    "There are 5 birds and 6 more arrive. How many birds are there?": "11",
    "Tom has 3 bags with 4 sweets in each. How many sweets does he have?": "12",
    "A bus has 15 riders and 5 get off. How many riders are left?": "10",
    "Ann reads 7 pages and then 8 more. How many pages does she read?": "15",
    "Two friends share 12 cards equally. How many cards does each get?": "6",
    "A car has 4 wheels. How many wheels do 5 cars have?": "20",
    "Leo has 9 coins and loses 4. How many coins does he have?": "5",
    "A jar has 20 beads and 10 more are added. How many beads are there?": "30",
    "The cat is black and the dog is white. What colour is the dog?": "white",
    "Nora lives in Lima and Omar lives in Rome. Where does Nora live?": "lima",
    "The train leaves on Monday and returns on Friday. When does it return?": "friday",
    "Ben plays the piano and Eva plays the flute. Who plays the flute?": "eva",
    "The soup is hot and the salad is cold. Which dish is hot?": "soup",
    "Ivy is taller than Max. Who is shorter?": "max",
    "The ball is under the bed and the hat is on a chair. Where is the ball?": "(under the )?bed",
    "Raj is a doctor and Lin is a pilot. What is Lin's job?": "pilot",
    "The red door is locked and the green door is open. Which door is open?": "green|green door",
    "Zoe ate a pear and Kim ate a plum. What did Zoe eat?": "pear",
}

_UNGUARDED = {"close_answer": False, "break_loops": False}
BINDINGS: dict[str, dict[str, Any]] = {
    "immediate, no closing": {"profile": "none", **_UNGUARDED},
    "immediate": {"profile": "none"},
    "deferred": {"profile": "glimmer"},
    "deferred, two-pass": {"profile": "glimmer", "mode": "two-pass"},
}


def prompt_for(question: str) -> str:
    def turn(question: str) -> str:
        return f"<|start|>user<|message|>{question}<|eot|><|start|>assistant"

    system = 'Think first. Then answer with JSON, as {"answer": "..."}.'
    worked = "".join(
        f"{turn(asked)} to=self<|message|>{thought}<|eom|>"
        f'<|start|>assistant to=user<|message|>{{"answer": "{answer}"}}<|eot|>'
        for asked, thought, answer in EXAMPLES
    )
    return f"<|start|>system<|message|>{system}<|eot|>{worked}{turn(question)}"


def findings(reply: constrained.Reply, accepted: str) -> dict[str, int]:
    """`valid` is the suite's strict test, which a marker inside a string fails."""
    parsed = parse(reply.content, "answer")
    answer = str((parsed.answer or {}).get("answer", "")).lower().rstrip(".")
    valid = parsed.problem is None
    return {
        "parses": reply.valid,
        "valid": valid,
        "correct": valid and re.fullmatch(f"(the |an? )?({accepted})", answer) is not None,
        "mentions it": re.search(rf"\b({accepted})\b", answer) is not None,
        "thought": bool(reply.reasoning),
        "closed by the engine": "answer_closed" in reply.interventions,
        "tokens": reply.usage.completion_tokens,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print every reply as it came")
    arguments = parser.parse_args()

    formats = {'`"json"`': "json", "schema": SCHEMA}
    totals = {(name, binding): Counter[str]() for name in formats for binding in BINDINGS}
    with constrained.load(n_threads=arguments.threads) as model:
        for question, accepted in QUESTIONS.items():
            for (name, binding), total in totals.items():
                reply = model.generate(
                    prompt_for(question),
                    formats[name],
                    raw=True,
                    temperature=0,
                    max_tokens=MAX_TOKENS,
                    **BINDINGS[binding],
                )
                total.update(findings(reply, accepted))
                if arguments.show:
                    print(f"{name} {binding}: {question} {reply.raw!r}", flush=True)

    columns = ["format", "binding", *next(iter(totals.values()))]
    print(f"{len(QUESTIONS)} questions\n\n|{'|'.join(columns)}|\n{'|-' * len(columns)}|")
    for setting, total in totals.items():
        print(f"|{'|'.join([*setting, *(str(int(count)) for count in total.values())])}|")


if __name__ == "__main__":
    main()
