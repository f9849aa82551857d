"""The engine follows one reply, a token at a time, and says which tokens may come next.

It takes a `Setup` (the compiled format and tools, the profile's markers and the options), the
prompt, and then each sampled token. It gives a mask before each token, stream events after each,
and a `Reply` at the end. It knows no runtime, and sees every format and call as a `Matcher`.

Read `cursor.py` first. `stepper.py` makes the state after each token, and `decisions.py` the mask
before the next. docs/architecture.md follows one token through them.
"""
