"""The built-in mutator and refusals, which keep the stash whole through every write."""
