"""Rules, routes between versions, and the stash."""
