"""Starts the process of `runner.py`, and replaces it with a new one if it takes too much time or memory."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

import psutil

from fewlabel.course.submissions import Unmarkable

PATIENCE = 600  # seconds, for what is expected to end: starting Python, a cell of the solution, or a repeated step
ENVIRONMENT = {
    "NBGRADER_EXECUTION": "autograde",  # as nbgrader sets it, so that a notebook can shorten its training
    "LOKY_MAX_CPU_COUNT": "1",  # marking trains so briefly that starting workers would take longer
    "MPLBACKEND": "agg",
    "PYTHONUTF8": "1",
}


class Stopped(Exception):
    """Why a request got no reply, as the end of a sentence about a cell."""


def _read(lines: IO[bytes], replies: SimpleQueue[bytes]) -> None:
    with lines:
        for line in lines:
            replies.put(line)
    replies.put(b"")


class Kernel:
    """`memory` is its limit in bytes, and `peak` the most that it has used."""

    def __init__(self, folder: Path, memory: float) -> None:
        self.folder, self.memory, self.peak = folder, memory, 0
        self.process: subprocess.Popen[bytes] | None = None
        self.history: list[bytes] = []

    def start(self) -> None:
        """If no process is running, start one, and repeat every request that was answered in the last."""
        if self.process:
            return
        self.process = subprocess.Popen(
            [sys.executable, "-c", "from fewlabel.course.runner import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.folder,
            env=os.environ | ENVIRONMENT | {"IPYTHONDIR": str(self.folder / ".ipython")},
            start_new_session=True,
        )
        self.replies: SimpleQueue[bytes] = SimpleQueue()
        Thread(target=_read, args=(self.process.stdout, self.replies), daemon=True).start()
        try:
            for request in [b"", *self.history]:  # its first line says that it is ready
                self._exchange(request, PATIENCE)
        except Stopped as error:
            raise Unmarkable(f"Python could not be started with the cells that had run so far: it {error}.") from error

    def stop(self) -> None:
        """End the process, and those that it started."""
        if process := self.process:
            with suppress(OSError):
                process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()
            self.process = None

    def _check_memory(self, pid: int) -> None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            used = sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
            self.peak = max(self.peak, used)
            if used > self.memory:
                raise Stopped(f"took more than {self.memory / 1e9:.1f} GB of memory")

    def _exchange(self, request: bytes, seconds: float) -> dict[str, Any]:
        assert self.process and self.process.stdin
        deadline = time.monotonic() + seconds
        try:
            self.process.stdin.write(request)
            self.process.stdin.flush()
            while True:
                with suppress(Empty):
                    return json.loads(self.replies.get(timeout=0.1))
                self._check_memory(self.process.pid)
                if time.monotonic() > deadline:
                    raise Stopped("did not end within its time limit, perhaps because of an endless loop")
        except (OSError, ValueError) as error:
            self.stop()
            raise Stopped("ended Python") from error
        except Stopped:
            self.stop()
            raise

    def ask(self, action: str, seconds: float = PATIENCE, **arguments: Any) -> dict[str, Any]:
        """Call the method `action` of the process's `Runner`."""
        self.start()
        request = json.dumps([action, arguments]).encode() + b"\n"
        reply = self._exchange(request, seconds)
        self.history.append(request)
        return reply
