# Importing the fixtures, rather than naming a plugin, works whether or not the entry point is installed.
from crdhook.testing.cluster_fixtures import *  # noqa: F403
