"""Wire formats as data: the `Profile` type, the known families, detection and the scanner."""

from .detection import detect
from .families import FAMILIES, resolve
from .profile import Profile, StartState

Profile._detect = lambda template, vocabulary: detect(template, vocabulary).profile

__all__ = ["FAMILIES", "Profile", "StartState", "resolve"]
