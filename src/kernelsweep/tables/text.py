"""Text that a model wrote, made safe for a terminal."""


def printable(text: str) -> str:
    """Spells out control characters, so that no escape sequence takes effect."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
