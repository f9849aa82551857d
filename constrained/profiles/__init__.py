"""Describes how each model family marks its thought, its answer and its tool calls.

This package takes a chat template, a family's name or a profile file, and gives a `Profile`: the
family's markers, as data. Read `profile.py` first, and then whichever of these you need:

- `families.py` and `calls.py` list the known markers and call syntaxes.
- `scanner.py` finds a profile's markers in a reply.
- `templates.py` renders a chat template, with `sandbox.py`, `switches.py` and `literals.py`.
- `detection.py` chooses a template's profile. It looks at renderings from `samples.py`, and
  `derivation.py` reads the markers of an unknown family off them.
"""

from .detection import detect
from .families import FAMILIES, resolve
from .profile import Profile, StartState

Profile._detect = lambda template, vocabulary: detect(template, vocabulary).profile

__all__ = ["FAMILIES", "Profile", "StartState", "resolve"]
