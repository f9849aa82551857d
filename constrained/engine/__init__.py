"""One reply, a token at a time. docs/architecture.md follows a token through these modules."""
