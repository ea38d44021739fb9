"""What a user declares, a `Resource` or a `Builtin`, and the `Kind` and the `App` that the rest of crdhook sees."""
