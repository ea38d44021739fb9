"""The HTTPS service.

A call goes from `http` to `dispatch`, which gives it to a worker unless it is a small conversion that needs none of the
user's code. `convert` or `admit` turns the review's bytes into the reply's, and `reviews` answers for a worker that had
to be killed. `process` starts and stops all of it.
"""
