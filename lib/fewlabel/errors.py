"""The error that fewlabel raises for bad input, and the checks that raise it."""

import difflib
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class FewlabelError(ValueError):
    """A fault that the user can mend. Its message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows of it."""
        return [f"FewlabelError: {self}"]


class BackendError(FewlabelError):
    """The chosen backend cannot run an encoder that torch could."""


def check_choice(what: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not among `choices`, and suggest the nearest one."""
    choices = list(choices)
    if value not in choices:
        names = [str(choice) for choice in choices]
        near = difflib.get_close_matches(str(value), names, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise FewlabelError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(names)}.")


def check_number(name: str, value: object, low: float, high: float = math.inf, *, whole: bool = False) -> None:
    """Refuse anything but a finite number from `low` to `high`, both included."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and low <= value <= high):  # type: ignore[arg-type, operator]
        kind = "a whole number" if whole else "a number"
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise FewlabelError(f"{name} must be {kind} {span}; got {value!r}.")


def counted(count: int, noun: str) -> str:
    """Such as "1 row" and "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


@contextmanager
def short_warnings() -> Iterator[list[str]]:
    """On a command line, show a warning once, as its message alone. The list gathers those that were shown."""
    shown: list[str] = []

    def show(message: object, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.append(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield shown


def exit_status(command: Callable[[], int | None], if_stopped: str = "Nothing was overwritten.") -> int:
    """Run a command, and report a fault that the user can mend, or Ctrl-C, in one line and not as a traceback."""
    try:
        with short_warnings():
            return command() or 0
    except (FewlabelError, FloatingPointError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"\nStopped. {if_stopped}", file=sys.stderr)
        return 130
