"""Support for the tests of an app, from the quickest to the most real:

- assertions.py tries conversion, on given objects and on generated ones;
- client.py stands in for the API server, so that checks and mutators run in the test's own process;
- cluster.py starts a real API server, and plugin.py offers it to pytest as fixtures.

Each name is imported on first use, because pytest loads this package in every project where crdhook is installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crdhook.testing.assertions import (
        assert_allowed,
        assert_converts,
        assert_denied,
        assert_golden,
        assert_laws,
        load,
        objects,
    )
    from crdhook.testing.client import Client, Reply
    from crdhook.testing.cluster import Cluster

__all__ = [
    "Client",
    "Cluster",
    "Reply",
    "assert_allowed",
    "assert_converts",
    "assert_denied",
    "assert_golden",
    "assert_laws",
    "load",
    "objects",
]
_MODULES = {"Client": "client", "Reply": "client", "Cluster": "cluster"}

if not TYPE_CHECKING:  # or a misspelt name would pass a type check

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _MODULES.get(name, "assertions")
        return getattr(import_module(f"{__name__}.{module}"), name)
