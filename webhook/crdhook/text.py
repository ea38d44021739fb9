"""Text for people: counts, and strings that are safe to print."""


def counted(number: int, noun: str) -> str:
    """A number with its noun: `1 object`, or `1,200 objects`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def printable(text: str) -> str:
    """Users' text, made safe for one line of a terminal: control characters are shown as escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
