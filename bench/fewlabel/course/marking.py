"""Runs a clean copy from top to bottom, and marks its code.

Once a task has failed its tests, our solution takes its place. So one mistake costs no later marks.
"""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fewlabel.course.cell_code import Code, read_code
from fewlabel.course.clean_copy import CleanCopy
from fewlabel.course.handout import Part, sections
from fewlabel.course.kernel import PATIENCE, Kernel, Stopped
from fewlabel.course.submissions import Cell, Unmarkable
from fewlabel.errors import FewlabelError

SLOWER = 5  # a student's cell may take this many times the solution's time and memory, and a margin besides
SPARE_MEMORY = 1e9
MOST_STOPS = 3  # of cells that a student added, after which the others are left out
MOST_ERRORS = 3  # that are noted although they cost no marks
OF_THE_MACHINE = {"ImportError", "OSError", "EOFError", "MemoryError"}  # the student's own computer may not raise these


@dataclass
class Limits:
    """What a student's notebook may do. The defaults are for the solution itself, from which `measure` learns them."""

    spare_seconds: float = PATIENCE
    seconds: dict[Part | None, float] = field(default_factory=lambda: defaultdict(float))  # that the solution took
    memory: float = math.inf
    replaced: list[str] | None = None  # the functions that the solution, or a library that it calls, replaces too


@dataclass(frozen=True)
class Fault:
    """The first cause of a failure. It is doubtful if the student's work may be right all the same."""

    text: str
    is_doubtful: bool = False


@dataclass
class Outcome:
    fault: Fault | None = None
    value: float | None = None  # of the last statement, if that is a number
    defined: set[str] = field(default_factory=set)  # among our names


class Marking:
    """One run of one clean copy."""

    def __init__(self, parts: list[Part], copy: CleanCopy, limits: Limits) -> None:
        self.parts, self.copy, self.limits = parts, copy, limits
        self.marks: dict[str, float | None] = {part.name: None for part in parts if part.role == "test"}
        self.faults: dict[Fault, list[str]] = {}  # in order, each with the tests that it cost
        self.seconds: dict[Part | None, float] = defaultdict(float)
        self.replaced: set[str] = set()
        self.undefined: dict[str, Fault] = {}  # for each name that a failed cell should have defined
        self.given: set[str] = set()  # the names that our given cells defined
        self.stops = self.errors = 0
        self.allowed = limits.replaced  # None while only our own code runs

        tasks = [part for part in parts if part.role == "task"]
        mentioned = {name for part in parts if part.role != "task" for name in part.code.uses}
        given = {name for part in parts if part.role == "given" for name in part.code.imports}
        # What is carried from a student's answer to our cells: only what they ask for, and never one of our imports.
        self.asked = {task: (task.code.defines - (given & task.code.imports)) & mentioned for task in tasks}
        words = mentioned | {name for part in parts if part.role != "task" for name in part.code.attributes}
        self.words = sorted(words.difference(*self.asked.values()))
        self.shared = sorted({name for task in tasks for name in task.code.alters})

    def _note(self, fault: Fault, *tests: str) -> None:
        self.faults.setdefault(fault, []).extend(tests)

    def _fault(self, subject: str, kinds: list[str], message: str, missing: str | None, is_test: bool) -> Fault:
        if missing in self.undefined:
            return self.undefined[missing]
        if "NotImplementedError" in kinds:
            return Fault(f"{subject} reached `raise NotImplementedError()`, so an answer is unfinished.")
        if is_test and "AssertionError" in kinds and message != kinds[0]:
            return Fault(message)
        is_elsewhere = any(missing in cell.code.defines for cell in self.copy.cells)
        error = kinds[0] if message == kinds[0] else f"{kinds[0]}: {message}"
        return Fault(f"{subject} raised {error}", is_elsewhere or not OF_THE_MACHINE.isdisjoint(kinds))

    def _statements(self, code: Code, subject: str, part: Part | None, is_ours: bool) -> Outcome:
        """One at a time, so that those which ran are kept even if the next one has to be stopped."""
        outcome = Outcome()
        self.kernel.start()
        start, limit = time.monotonic(), self.limits.spare_seconds + SLOWER * self.limits.seconds[part]
        role = part.role if part and is_ours else None
        for statement in code.statements:
            request = {"statement": statement, "is_ours": is_ours, "words": self.words, "allowed": self.allowed}
            try:
                reply = self.kernel.ask("run", start + limit - time.monotonic(), **request)
            except Stopped as error:
                self.stops += part is None
                outcome.fault = Fault(f"{subject} {error}.", is_doubtful=True)
                break
            outcome.value = reply.get("value")
            outcome.defined.update(reply["defined"])
            self.replaced.update(reply["replaced"])
            if reply["replaced"] and self.allowed is not None:
                names = ", ".join(reply["replaced"][:5])
                self._note(fault := Fault(f"The student's code replaced {names}, which the tests use.", True))
                if role == "test":  # the test may have been deceived before the original was put back
                    outcome.fault = fault
                    break
            if "kinds" in reply:
                outcome.fault = self._fault(subject, reply["kinds"], reply["message"], reply["missing"], role == "test")
                break
        self.seconds[part] += time.monotonic() - start
        return outcome

    def _run(self, code: Code, subject: str, part: Part | None, is_ours: bool) -> Outcome:
        if code.error:
            return Outcome(Fault(f"{subject} has a {code.error}"))
        outcome = self._statements(code, subject, part, is_ours)
        if outcome.fault:
            self.undefined = dict.fromkeys(code.defines, outcome.fault) | self.undefined
        return outcome

    def _give(self, names: Iterable[str], overwrite: bool = True) -> None:
        self.kernel.ask("give", names=sorted(names), shared=self.shared, overwrite=overwrite)

    def _added(self, cells: list[Cell]) -> None:
        for cell in cells:
            if cell.is_code and self.stops >= MOST_STOPS:
                self._note(Fault(f"After {MOST_STOPS} added cells had been stopped, the others were not run.", True))
            elif cell.is_code and (fault := self._run(cell.code, f"Cell {cell.number}", None, False).fault):
                self.errors += 1
                if self.errors <= MOST_ERRORS:
                    self._note(fault)

    def _task(self, task: Part) -> bool:
        """Run the student's answer, on our own settings and arrays, and say whether it ran to its end."""
        helpers = [cell.code.functions | cell.code.imports for cell in self.copy.cells]
        self._give(self.given.difference(*helpers, *self.asked.values()))
        if cells := self.copy.answers[task]:
            faults = [self._run(cell.code, f"Cell {cell.number}", task, False).fault for cell in cells]
        else:
            faults = [self._blank(task)]
            self.undefined |= dict.fromkeys(task.asks, self._blank(task))
            self._run(read_code(task.handed_out), task.name, task, False)
        for fault in filter(None, faults):
            self._note(fault)
            self.undefined = dict.fromkeys(task.asks, fault) | self.undefined
        return not any(faults)

    @staticmethod
    def _blank(task: Part) -> Fault:
        return Fault(f"The task `{task.name}` is not answered.")

    def _given(self, part: Part) -> bool:
        outcome = self._run(part.code, f"With the student's answers, the given cell `{part.name}`", part, True)
        self.given |= outcome.defined
        self._give(outcome.defined)
        own = {name for cell in self.copy.cells for name in cell.code.functions}
        for name in sorted(part.code.functions & own):
            self._note(Fault(f"The student defines another `{name}`. The tests used ours."))
        if fault := outcome.fault:
            self._note(fault if fault in self.faults else Fault(fault.text, is_doubtful=True))
        return not fault

    def _test(self, test: Part, tasks: list[Part]) -> bool:
        assert test.points is not None
        outcome = self._run(test.code, "The test", test, True)
        self._give(outcome.defined, overwrite=False)
        # As in nbgrader, a test that ends in a number gives that many marks.
        mark = outcome.value if outcome.value is not None and 0 <= outcome.value <= test.points else test.points
        self.marks[test.name] = 0 if outcome.fault else mark
        if not outcome.fault and mark == test.points:
            return True
        blank = [task for task in tasks if task.asks & test.code.uses and not self.copy.answers[task]]
        self._note(self._blank(blank[0]) if blank else outcome.fault or Fault("Partly right."), test.name)
        for name in sorted(test.code.uses & set().union(*self.asked.values())):
            versions = {cell.code.statements: cell.number for cell in self.copy.cells if name in cell.code.defines}
            if len(versions) > 1:
                numbers = ", ".join(map(str, list(versions.values())[:10]))
                self._note(Fault(f"Cells {numbers} each define `{name}`, and only one of them was tested.", True))
        return False

    def _use_ours(self, parts: list[Part], failed: list[Part]) -> None:
        """Run `parts` again with our solutions, and hand the student's later cells those of the `failed` tasks."""
        self.allowed = None
        for part in parts:
            if part.role in ("task", "given"):
                outcome = self._run(part.code, f"Our own cell `{part.name}`", part, True)
                if outcome.fault:
                    raise Unmarkable(f"The student's code has disturbed Python. {outcome.fault.text}")
                if part.role == "given":
                    self.given |= outcome.defined
                self._give(outcome.defined if part.role == "given" else part.asks if part in failed else ())
        self.allowed = self.limits.replaced

    def _walk(self) -> None:
        found = sections(self.parts)
        tests = [place for place, part in enumerate(self.parts) if part.role == "test"]
        since, is_sound = 0, True  # our solutions stand for every task above the place `since`
        self._added(self.copy.added[None])
        for place, part in enumerate(self.parts[: max(tests, default=-1) + 1]):
            section = next((each for each in found if part in each), [part])
            tasks = [each for each in section[: section.index(part) + 1] if each.role == "task"]
            if part.role in ("given", "test"):
                self.kernel.ask("take", names=[name for task in tasks for name in self.asked[task]])
            if part.role == "task":
                is_sound &= self._task(part)
            elif part.role == "given":
                is_sound &= self._given(part)
            elif part.role == "test":
                is_sound &= self._test(part, tasks)
            if place == tests[-1]:
                return
            if part is section[-1] and not is_sound:
                self._use_ours(self.parts[since : place + 1], tasks)
                since, is_sound = place + 1, True
            self._added(self.copy.added[part])

    def run(self) -> None:
        """Fill in `marks` and `faults`. If the run cannot go on, the remaining tests keep the mark None."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.kernel = Kernel(Path(folder), self.limits.memory)
            try:
                self._walk()
            except Unmarkable as error:
                self._note(Fault(f"The remaining tests were not run. {error}", True))
            except Stopped as error:
                self._note(Fault(f"The remaining tests were not run, since the student's code {error}.", True))
            finally:
                self.kernel.stop()


def measure(parts: list[Part], solution: Path, spare_seconds: float) -> Limits:
    """Mark the solution itself. That shows whether this machine can give full marks, and what the limits should be."""
    copy = CleanCopy()
    copy.answers.update(
        {part: [Cell(number, part.source)] for number, part in enumerate(parts, 1) if part.role == "task"}
    )
    marking = Marking(parts, copy, Limits())
    marking.run()
    for fault, tests in marking.faults.items():
        cause = fault.text.replace("With the student's answers, the", "The")
        raise FewlabelError(
            f"Nothing was marked, since the solution {solution} itself fails here. {': '.join([*tests[:1], cause])}"
        )
    memory = SPARE_MEMORY + SLOWER * marking.kernel.peak
    return Limits(spare_seconds, marking.seconds, memory, sorted(marking.replaced))
