"""Every small API, by name."""

from support.apps import ready_made
from support.apps.synthetic import EARLY_APIS, made_in

APIS = EARLY_APIS | made_in(ready_made)
