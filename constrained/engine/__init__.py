"""The parts of `Processor`.

history -> trail -> steering -> a mask          trail -> text, verdict -> events, a reply
the host's ids, as steps; `markers` and `budget` tell steering what may come next
"""
