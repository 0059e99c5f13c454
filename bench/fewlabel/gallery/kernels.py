"""Jupyter kernels that run one notebook after another, since importing torch takes longer than most notebooks do."""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import papermill
from jupyter_client import BlockingKernelClient, KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.session import Session

from fewlabel.errors import FewlabelError, first_line
from fewlabel.study.places import REDRAWING

CLEAR = """
import os, sys, pandas
os.chdir({folder!r})
pandas.reset_option("^display")
get_ipython().ask_exit = sys.exit  # or exit() would end the kernel under the next notebook
get_ipython().reset()
__import__("gc").freeze()  # or each reset would search all of torch's modules for garbage again
"""


class Kernel(KernelManager):
    """A kernel of this interpreter, even if the user has another that is called python3."""

    def __init__(self) -> None:
        super().__init__(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
        )
        self._clients: list[Any] = []
        environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
        self.start_kernel(
            env=environment | {"OMP_NUM_THREADS": "1", REDRAWING: "1"},
            extra_arguments=["--HistoryManager.hist_file=:memory:"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def client(self, **options: Any) -> Any:
        """papermill never closes its client of a kernel that it did not start, so `run` does."""
        self._clients.append(super().client(session=Session(key=self.session.key), **options))
        return self._clients[-1]

    def _clear(self, folder: Path) -> None:
        """Forget the last notebook's names and its options for tables, and move to `folder`."""
        client = BlockingKernelClient(parent=self)  # with no parent, it takes a kernel that starts slowly for dead
        client.load_connection_info(self.get_connection_info())
        self._clients.append(client)
        client.start_channels()
        client.wait_for_ready(timeout=300)
        client.execute(CLEAR.format(folder=str(folder.resolve())), silent=True, reply=True, timeout=300)

    def run(self, notebook: Path, executed: Path, parameters: dict[str, Any]) -> None:
        try:
            self._clear(notebook.parent)
            options = {"progress_bar": False, "request_save_on_cell_execute": False, "km": self}
            papermill.execute_notebook(notebook, executed, parameters, kernel_name="python3", **options)
        except papermill.PapermillExecutionError as error:
            cause = "" if error.ename == "FewlabelError" else f"{error.ename}: "
            raise FewlabelError(f"{cause}{error.evalue}") from error
        except (RuntimeError, TimeoutError) as error:
            raise FewlabelError(f"Its kernel stopped ({first_line(error)}). It may have run out of memory.") from error
        finally:
            while self._clients:
                self._clients.pop().stop_channels()


class Kernels:
    """One kernel for each thread, started when it is first needed, and again after a notebook has failed in it."""

    def __init__(self) -> None:
        self._by_thread: dict[int, Kernel] = {}
        self._open = True

    def run(self, notebook: Path, executed: Path, parameters: dict[str, Any]) -> None:
        thread = threading.get_ident()
        if not self._open:
            raise FewlabelError("It did not run, because the command was stopped.")
        if thread not in self._by_thread:
            self._by_thread[thread] = Kernel()
        try:
            self._by_thread[thread].run(notebook, executed, parameters)
        except FewlabelError:
            self._stop(thread)
            raise

    def _stop(self, thread: int) -> None:
        with suppress(KeyError):
            self._by_thread.pop(thread).shutdown_kernel(now=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        for thread in list(self._by_thread):
            self._stop(thread)
