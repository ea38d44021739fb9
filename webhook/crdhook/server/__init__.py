"""The HTTPS service.

A call goes from `listener` (or its `shortcut`) through `limits` to `dispatch`, which picks the event loop or one of the
`threads`. There `convert` or `admit` turns the review's bytes into the reply's. `process` starts and stops all of it,
`stuck` deals with users' code that does not return, and `tuning` lists every trick that is there for speed.
"""
