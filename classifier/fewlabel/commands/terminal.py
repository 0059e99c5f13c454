"""Users' text on a terminal."""


def shown(text: str, width: int = 100) -> str:
    """One short line, with nothing in it that a terminal would act on."""
    line = "".join(ch if ch.isprintable() else "?" for ch in " ".join(text[: 10 * width].split()))
    return line if len(line) <= width else line[: width - 3] + "..."
