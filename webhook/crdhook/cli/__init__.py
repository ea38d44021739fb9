"""The command line. Start at main.py, which lists the commands.

Each command is a module of the same name: it declares the flags, calls a package further down, and prints. The
docstring of its `command` is the `--help` text. Results go to stdout and all else to stderr. The exit status is 1 for
a finding or a CrdhookError, and 2 for wrong usage.
"""
