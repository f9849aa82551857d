"""`Model`: requests, prompts and the one generation loop, over any runtime."""

from .loader import load
from .model import Model
from .requests import Request

__all__ = ["Model", "Request", "load"]
