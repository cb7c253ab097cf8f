"""`tv.compile`, and the trace that `tv.export` builds on.

`trace` turns the ops of one call into a `program`. A `recording` adds what is needed to repeat the
call, and `guards` and `memory` tell when repeating it would be wrong.
"""
