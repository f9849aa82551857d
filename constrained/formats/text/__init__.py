"""The matcher that `Regex`, `Choice` and `Grammar` share.

An engine computes their masks. A `Machine` follows the same text beside it and knows what no
engine tells: how the text can end from where it stands.
"""
