"""The pytest plugin, loaded through the `pytest11` entry point. It adds fixtures, and nothing else."""

from crdhook.testing.cluster_fixtures import *  # noqa: F403
