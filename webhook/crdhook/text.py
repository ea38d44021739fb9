"""Text for people: counts, and strings that are safe to print."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Text from a file or its name, made safe for one line of a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
