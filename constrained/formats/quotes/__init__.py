"""Quotes: strings that must be copied from a source text."""
