"""The error that the translation of a model raises before it knows where it is."""


class Unsupported(Exception):
    """What is wrong with a field, and the fix. Whoever knows the field's name turns it into a DefinitionError."""
