"""Wire formats as data: the `Profile` type, the known families, detection and the scanner."""

from .families import FAMILIES, resolve
from .profile import Profile, StartState

__all__ = ["FAMILIES", "Profile", "StartState", "resolve"]
