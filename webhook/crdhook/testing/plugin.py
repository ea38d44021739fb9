"""The pytest plugin, loaded through the `pytest11` entry point. It adds fixtures, and nothing else."""

from crdhook.testing.apiserver.fixtures import *  # noqa: F403
