"""For an operator that is written with kopf, which the extra `kopf` installs.

`setup` ties its handlers to one version (handlers.py), and keeps kopf's record of what it last handled in that
version too (last_handled.py).
"""

from crdhook.kopf.handlers import setup

__all__ = ["setup"]
