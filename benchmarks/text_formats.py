"""What `Regex`, `Choice` and `Grammar` cost: python -m benchmarks.text_formats"""

import json
import time

import numpy as np

from constrained import Choice, Grammar, Processor, Regex

from .data import encode, vocabulary

PROSE = "She wrote the first program for a machine that was never built, and saw past numbers."
DOCUMENT = json.dumps({"name": "Ada", "born": 1815, "tags": ["maths", "poetry"], "note": PROSE})
LARK = """
start: "{" [pair ("," pair)*] "}" | "[" [start ("," start)*] "]" | ESCAPED_STRING | SIGNED_NUMBER
pair: ESCAPED_STRING ":" start
%import common (ESCAPED_STRING, SIGNED_NUMBER, WS)
%ignore WS
"""
GBNF = r"""
root ::= "{" (pair ("," " "? pair)*)? "}" | "[" (root ("," " "? root)*)? "]" | string | [0-9]+
pair ::= string ":" " "? root
string ::= "\"" ([^"\\] | "\\" ["\\nt])* "\""
"""
CASES = {
    "Three options": (Choice(["positive", "negative", "neutral"]), "neutral"),
    r"`\d{4}-\d{2}-\d{2}`": (Regex(r"\d{4}-\d{2}-\d{2}"), "1815-12-10"),
    r"`[^\n]{1,200}`": (Regex(r"[^\n]{1,200}"), PROSE),
    "JSON in Lark": (Grammar(LARK), DOCUMENT),
    "JSON in GBNF": (Grammar(GBNF), DOCUMENT),
}


def measure(format, text):
    """Milliseconds of CPU to make a processor, and for each token of a reply."""
    tokens, ids = vocabulary("llama3"), encode("llama3", text)
    scores = np.zeros(len(tokens), dtype=np.float32)
    start = time.process_time()
    processor = Processor(tokens, format, max_tokens=512)
    made = time.process_time()
    for count in range(len(ids) + 1):
        processor(ids[:count], scores)
    return (made - start) * 1e3, (time.process_time() - made) * 1e3 / (len(ids) + 1)


def main():
    # The tables of a vocabulary and of Unicode are built once, and not counted.
    measure(Regex(r"\d.{1,999}"), "1a")
    measure(Choice(["warm up"]), "warm up")
    measure(Grammar('start: "a"'), "a")
    print("| Format | Compile | A token, first reply | A token, later replies |\n|---|---|---|---|")
    for name, case in CASES.items():
        (compiling, first), (_, later) = measure(*case), measure(*case)
        print(f"| {name} | {compiling:.0f} ms | {first:.2f} ms | {later:.2f} ms |")


if __name__ == "__main__":
    main()
