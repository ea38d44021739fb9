"""The three ways in which a rule gives no answer."""

from collections.abc import Callable


class CompileError(Exception):
    """The API server would refuse a CRD with this rule."""


class EvaluationError(Exception):
    """The rule ends in an error, so the API server refuses the object. The text is the API server's."""


class NotEvaluated(Exception):
    """The API server has an answer that cannot be found here. The text says why."""


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    """`isIP` from `ip`, and so on."""

    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except EvaluationError:
            return False
        return True

    return test
