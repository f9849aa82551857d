"""Regular languages: patterns are read into terms, walked as automata and written out again."""
