"""A syntax error in the author's terms, where its cause is a common slip."""

import re

from crdhook.files.syntax import Malformed

_PLACEHOLDER = re.compile(r"^[ \t]*(- +)*([^\s#][^#\n]*?: +)?\{\{")
_UNRENDERED = "{{ starts a template placeholder; render the file first, as in `helm template ... | crdhook`"
_NO_BREAK_SPACE = "\xa0"


def explain(text: str, error: Malformed) -> tuple[int, str]:
    """The line to look at, counted from 0, and what is wrong there. Where no slip fits, the error's own message."""
    lines = text.removesuffix("\n").split("\n")
    message = str(error)
    at = min(error.line, len(lines) - 1)
    nearby = at, max(at - 1, 0)  # the parser often stops one line late

    for number in nearby:
        if "{{" in lines[number] and _PLACEHOLDER.match(lines[number][:500]):
            return number, _UNRENDERED
    if message.startswith("this is not"):
        for number in (0, at):
            if lines[number].lstrip().startswith(("```", "//")):
                return number, "a Markdown fence or a // comment is neither YAML nor JSON; remove this line"
    if message.startswith("this is not YAML"):
        indentation = lines[at].removesuffix(lines[at].lstrip())
        if "\t" in indentation:
            return at, "a tab indents this line, which YAML does not allow; use spaces"
        if lines[0].startswith("%"):
            return 0, "kubectl does not read % directives; remove this line"
        for number in nearby:
            if _NO_BREAK_SPACE in lines[number]:
                return number, "this line has a no-break space; use ordinary spaces"
    return at, message
