"""`Model`: requests, prompts and the one generation loop, over any runtime."""

from .model import Model, Request, load

__all__ = ["Model", "Request", "load"]
