"""Running users' code in a process that another one can kill.

`child` has the limits and watches one such process. The server keeps a `pool` of them, each a `worker` that it
holds by a `handle`. Any other command runs in one as a whole.
"""
