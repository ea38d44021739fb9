"""The command line. Start at main.py, which lists the commands.

Each command is a module of the same name: it declares the flags, calls a package further down, and prints. The
docstring of its `command` is the `--help` text. Results go to stdout and all else to stderr. The exit status is 1 for
a finding or a CrdhookError, and 2 for wrong usage.

The rest serves the commands:

- options.py, policy_options.py and migration_options.py have shared flags, and parsers.py reads their values;
- inputs.py reads manifests, and reports.py and progress.py print;
- converting/ is the work of `convert`, scaffold/ that of `init`, and old_crds.py finds what `diff` compares with.
"""
