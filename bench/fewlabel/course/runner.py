"""The process in which a notebook runs. It takes one request a line, and answers each with a line of JSON.

Our cells and the student's have separate names, as if they were two notebooks. So whatever a student calls `close`,
the tests still call ours. Only the requests "give" and "take" carry a value from one side to the other.
"""

import __future__

import copy
import linecache
import os
import sys
from json import dumps, loads
from numbers import Real
from queue import SimpleQueue
from threading import Thread
from typing import Any, TextIO

import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from fewlabel.course.guard import guarded
from fewlabel.errors import first_line


class Shell(InteractiveShell):
    """Gives magics such as `%matplotlib` their meaning, with no window to open or to close."""

    def enable_gui(self, gui: Any = None) -> None:
        pass

    def ask_exit(self) -> None:
        raise SystemExit


def _message(error: BaseException) -> str:
    """One line. A sweep reports a failed run by its traceback, whose last line is the cause."""
    text = str(error).strip()
    return text.splitlines()[-1][:200] if text.startswith("Traceback") else first_line(error)


class Runner:
    def __init__(self) -> None:
        config = Config(HistoryManager={"enabled": False})
        self.ours, self.theirs = Shell(config=config).user_ns, Shell.instance(config=config).user_ns
        self.folder, self.count = os.getcwd(), 0

    def _evaluate(self, statement: str, names: dict[str, Any]) -> Any:
        self.count += 1
        file = f"statement {self.count}"
        linecache.cache[file] = len(statement), None, f"{statement}\n".splitlines(keepends=True), file  # for `inspect`
        flags = __future__.annotations.compiler_flag if names.get("annotations") is __future__.annotations else 0
        try:
            code = compile(statement, file, "eval", flags, optimize=0)
        except SyntaxError:  # it is not an expression
            code = compile(statement, file, "exec", flags, optimize=0)
        return eval(code, names)

    def run(self, statement: str, is_ours: bool, words: list[str], allowed: list[str] | None) -> dict[str, Any]:
        reply: dict[str, Any] = {}
        before = dict(self.ours)
        if is_ours:
            os.chdir(self.folder)
        if sys.stdout is None or sys.stdout.closed:
            sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115  (it serves until the process ends)
        error = value = None
        with guarded(self.ours, set(words), None if allowed is None else set(allowed)) as replaced:
            try:
                value = self._evaluate(statement, self.ours if is_ours else self.theirs)
            except BaseException as raised:  # such as SystemExit
                error = raised
        if error is not None:
            reply["kinds"] = [kind.__name__ for kind in type(error).__mro__]
            reply["message"] = _message(error)
            reply["missing"] = error.name if isinstance(error, NameError) else None
        elif is_ours and isinstance(value, Real) and not isinstance(value, bool):
            reply["value"] = float(value)
        defined = [name for name, each in self.ours.items() if name not in before or before[name] is not each]
        return reply | {"replaced": replaced, "defined": defined}

    def give(self, names: list[str], shared: list[str], overwrite: bool) -> dict[str, Any]:
        """The student gets copies of our lists and arrays, and so cannot change ours, unless they are `shared`."""
        for name in names:
            if name in self.ours and (overwrite or name not in self.theirs):
                is_copied = isinstance(self.ours[name], list | dict | set | np.ndarray) and name not in shared
                self.theirs[name] = copy.copy(self.ours[name]) if is_copied else self.ours[name]
        return {}

    def take(self, names: list[str]) -> dict[str, Any]:
        self.ours.update({name: self.theirs[name] for name in names if name in self.theirs})
        return {}


def _listen(lines: TextIO, requests: SimpleQueue[str]) -> None:
    for line in lines:
        requests.put(line)
    os._exit(0)  # the marker has gone, so not even an endless loop may stay


def serve() -> None:
    lines, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    requests: SimpleQueue[str] = SimpleQueue()
    runner = Runner()
    for stream in (0, 1, 2):  # the notebook has no input, and its output is not kept, however long it is
        os.dup2(nowhere, stream)
    Thread(target=_listen, args=(lines, requests), daemon=True).start()
    reply: dict[str, Any] = {}
    while True:
        replies.write(dumps(reply) + "\n")
        replies.flush()
        action, arguments = loads(requests.get())
        reply = getattr(runner, action)(**arguments)
