"""YAML text as parser events, in kubectl's dialect.

kubectl's parser is a port of an early libyaml, and PyYAML uses a later one. They differ in these places:

    [fd00::]    kubectl reads the colons as text; libyaml refuses the last
    "it\'s"     kubectl knows this escape; libyaml does not
    "a\\/b"      libyaml knows this escape; kubectl does not
    [a?b]       libyaml reads the question mark as text; kubectl refuses it
    [!!str, a]  kubectl takes the comma for a part of the tag

libyaml is given a stand-in for such a colon or backslash, one character for one, so that positions stay true.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

MAX_DEPTH = 100
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

# The stand-ins are noncharacters, which Unicode sets aside for a program's own use.
_COLON = "\ufdd0"
_BACKSLASH = "\ufdd1"
_STAND_IN = re.compile(r"[\ufdd0\ufdd1]|\\(?:u|U0000)[fF][dD][dD][01]")
_LAST_COLON = re.compile(r":(?=[,\]}])")
"""A colon that may be the last character of an entry inside brackets."""
_NUMBERED_COLON = re.compile(f":{_COLON}([0-9]+){_COLON}")
_ESCAPE = re.compile(r"\\[\\'/]")


class Malformed(Exception):
    """A fault at a line of one document, counted from 0."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def events(text: str) -> Iterator[Any]:
    """The events of one document. Raises `Malformed`."""
    masked = _masked(text)
    has_stand_ins = masked != text
    flow_level = 0
    for event in _parse(masked):
        if isinstance(event, yaml.ScalarEvent):
            if has_stand_ins:
                event.value = _unmasked(event)
            if flow_level and not event.style:
                _check_flow_scalar(event, text)
        elif isinstance(event, yaml.CollectionStartEvent) and event.flow_style:
            flow_level += 1
        elif isinstance(event, yaml.CollectionEndEvent) and flow_level:
            flow_level -= 1
        yield event


def scalar_tokens(text: str) -> Iterator[Any]:
    """The scalars of a well-formed document, for their places and styles. Their values may hold stand-ins."""
    for token in yaml.scan(_masked(text), _Loader):
        if isinstance(token, yaml.ScalarToken):
            yield token


def _parse(text: str) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, _Loader)
    except yaml.MarkedYAMLError as error:
        message = " ".join(filter(None, (error.problem, error.context)))
        raise Malformed(_line_to_blame(error), f"this is not YAML: {message}") from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        line = text.count("\n", 0, max(text.find(character), 0))
        raise Malformed(line, f"YAML does not allow the character {character!a}; remove it") from None


def _line_to_blame(error: yaml.MarkedYAMLError) -> int:
    """Where the parser stopped; but for an open quote, bracket or key, where that began."""
    unfinished = any(word in str(error.context) for word in ("quoted", "flow", "simple key"))
    if error.context_mark and (unfinished or not error.problem_mark):
        return error.context_mark.line
    return error.problem_mark.line if error.problem_mark else 0


def _masked(text: str) -> str:
    """The text with its stand-ins. One that holds a stand-in already is left to libyaml as it is."""
    if not (_ESCAPE.search(text) or _LAST_COLON.search(text)) or _STAND_IN.search(text):
        return text
    text = _ESCAPE.sub(_mask_escape, text)
    if not _LAST_COLON.search(text):
        return text
    offsets = _colons_in_unquoted_text(text)
    return _LAST_COLON.sub(lambda colon: _COLON if colon.start() in offsets else ":", text)


def _mask_escape(escape: re.Match[str]) -> str:
    if escape[0] == "\\\\":  # matched only so that its second half does not start an escape
        return escape[0]
    return _BACKSLASH + escape[0][1]


def _colons_in_unquoted_text(text: str) -> set[int]:
    """The offsets of the colons like that in `[a:]`, and not of those like that in `["a":]`.

    Only a scanner can tell them apart. So each has its offset written behind it, and is looked for in the scalars.
    """
    numbered = _LAST_COLON.sub(lambda colon: f":{_COLON}{colon.start()}{_COLON}", text)
    offsets: set[int] = set()
    level = 0
    with suppress(yaml.YAMLError):  # the parser will meet it again, and report it
        for token in yaml.scan(numbered, _Loader):
            if isinstance(token, yaml.ScalarToken) and token.plain:
                offsets.update(map(int, _NUMBERED_COLON.findall(token.value)))
            elif isinstance(token, yaml.FlowSequenceStartToken | yaml.FlowMappingStartToken):
                level += 1
            elif isinstance(token, yaml.FlowSequenceEndToken | yaml.FlowMappingEndToken):
                level -= 1
            if level > MAX_DEPTH + 1:  # the document will be refused, and the scanner slows down with each level
                break
    return offsets


def _unmasked(scalar: Any) -> str:
    text: str = scalar.value.replace(_COLON, ":")
    if scalar.style != '"':
        return text.replace(_BACKSLASH, "\\")
    if f"{_BACKSLASH}/" in text:
        raise Malformed(scalar.start_mark.line, r"kubectl does not read \/ in YAML; write / alone")
    return text.replace(_BACKSLASH, "")


def _check_flow_scalar(scalar: Any, text: str) -> None:
    """Refuse an unquoted scalar inside brackets that kubectl would refuse or misread."""
    line = scalar.start_mark.line
    if "?" in scalar.value:
        raise Malformed(line, "kubectl does not read ? in unquoted text inside [ ] or { }; quote the text")
    if scalar.tag and not scalar.value and text.startswith(",", scalar.end_mark.index):
        raise Malformed(line, "kubectl reads this comma as a part of the tag; put a value before it")


# A syntax error in the author's terms, where its cause is a common slip.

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
