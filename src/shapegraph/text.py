"""Wording for terminals. File and class names are the user's, and may hold any character."""

import logging


def printable(text: object) -> str:
    """One line of plain text: control characters and undecodable bytes are spelled out as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(message: object) -> None:
    logging.getLogger("shapegraph").warning(printable(message))
