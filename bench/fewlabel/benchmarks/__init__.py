"""Our way of doing a piece of work, timed beside the plain way, or beside ten times the work.

Each module but `measure` and `run` describes such a `Work`.
"""
