"""What tests in several folders share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
APPS = Path(__file__).with_name("apps")
"""Apps that tests serve or load by file."""
