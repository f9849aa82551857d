"""`Model`: requests, prompts and the one generation loop, over any runtime."""

from .model import Model, load
from .requests import Request

__all__ = ["Model", "Request", "load"]
