"""The exception tree. The command line prints any `CrdhookError` as a message, without a traceback."""


class CrdhookError(Exception):
    """The base of every error that crdhook raises on purpose."""


class DefinitionError(CrdhookError):
    """A resource, model, step or check is declared wrongly."""


class ConversionError(CrdhookError):
    """An object has an unknown kind or version, or no room for its stash."""


class Unconvertible(CrdhookError):
    """Raised by a transform or function to decline a value. The value is kept in the stash."""


class PermissionDenied(CrdhookError):
    """The credentials for a cluster cannot be had, or do not allow a request."""
