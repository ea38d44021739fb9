"""The command line. Start at main.py, which lists the commands.

Each command declares its flags, calls a package further down, and prints. Its docstring is the `--help` text.
Results go to stdout and all else to stderr. The exit status is 1 for a finding or a CrdhookError, and 2 for
wrong usage.
"""
