"""Tool calls as a format: a family's syntax around arguments that are valid for their tool."""
