"""Our way of doing a piece of work, timed beside the plain way, or beside ten times the work.

Each module but `measure` is one piece of work. It has `SIDES`, two functions that set a side up and return the call to
be timed. It may also have `prepare(task)`, which runs before both; `compare(task, first, second)`, which checks the
calls' outputs against each other; and `profile(task)`, if torch's profiler cannot see where the first side's time goes.
"""
