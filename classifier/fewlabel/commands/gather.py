"""What `fit` learns from: a first file, sheets that were filled in, further texts, and the names of the classes."""

import warnings
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fewlabel.commands.chosen import marked_lines
from fewlabel.commands.options import reading
from fewlabel.commands.outputs import AUDITED, GUESS, PREDICTED, STAMP
from fewlabel.errors import FewlabelError, counted
from fewlabel.spelling import key, plain
from fewlabel.userfiles.classes import MAX_CLASSES, read_classes
from fewlabel.userfiles.header import LABEL_NAMES
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, Table, read_examples

FEW_ROWS = 10  # in more, a column that differs in every row holds no classes


@dataclass
class Gathered:
    columns: tuple[str, str | None]
    descriptions: dict[str, str]
    noun: str  # "text", or "picture" if the texts are the paths of pictures
    texts: list[Any] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    picked: list[bool] = field(default_factory=list)  # labelled on request, and so no random sample
    places: list[str] = field(default_factory=list)  # the file and row that each label came from

    def add(self, table: Table, text: int, label: int | None) -> None:
        """A label is for the text in its own row. If an earlier file has that text, it is labelled there."""
        examples, guesses = read_examples(table, text, label), table.cells_of(GUESS)
        is_sheet = table.has(GUESS) and bool(self.texts or not guesses)  # or else a first file has taken in a sheet
        audited = marked_lines(table, (AUDITED, STAMP))
        spelt = {key(name): name for name in (*self.labels, *self.descriptions) if name}
        earlier = defaultdict(list)
        for row, words in enumerate(self.texts if label is not None or self.noun == "picture" else ()):
            earlier[plain(words)].append(row)
        for line, words, name in zip(examples.lines, examples.texts, examples.labels, strict=True):
            name, place = name and spelt.get(key(name), name), table.where(line, words)
            rows = earlier.get(plain(words))
            if not rows:
                self.texts.append(words)
                self.labels.append(name)
                self.picked.append(is_sheet or line in guesses or line in audited)
                self.places.append(place)
            elif name:
                for row in [row for row in rows if self.labels[row]] or rows[:1]:
                    self._label(row, name, place)

    def _label(self, row: int, name: str, place: str) -> None:
        if self.labels[row] is None:
            self.picked[row] = True
        elif self.labels[row] == name:
            return
        else:
            before = f"{self.labels[row]!r} of {self.places[row]}"
            warnings.warn(f"The later label wins: {name!r} of {place} replaces {before}.", stacklevel=1)
        self.labels[row], self.places[row] = name, place


def _filled(table: Table, text: int) -> dict[int, Counter[str]]:
    """How often each value comes in each filled column, but for the texts and a model's guesses."""
    values: dict[int, Counter[str]] = defaultdict(Counter)
    places = [p for p, column in enumerate(table.columns) if p != text and not column.startswith((GUESS, *PREDICTED))]
    for _, cells in table.rows():
        for place in (place for place in places if cells[place].strip()):
            values[place][key(cells[place])] += 1
    return dict(values)


def _holding(values: dict[int, Counter[str]], classes: Iterable[str]) -> list[int]:
    """The columns in which most of the filled cells name one of these classes."""
    names = set(map(key, classes))
    return [place for place, counts in values.items() if 2 * sum(counts[name] for name in names) > counts.total()]


def _further_labels(table: Table, text: int, first: Table, found: Gathered, stated: list[str]) -> int | None:
    """A further file's column of labels. It has none only if the user says so, or if no column could hold any."""
    if table.path.is_dir():
        return 1 if "none" not in stated and table.has("label") else None
    values = _filled(table, text)
    own = [table.label_column(text, name) for name in [*stated, found.columns[1], "label"] if table.has(name)]
    if (filled := [place for place in own if place in values]) or "none" in stated:
        return filled[0] if filled else None
    likely = _holding(values, [*filter(None, found.labels), *found.descriptions])
    likely += [place for place in values if key(table.columns[place]) in LABEL_NAMES and place not in likely]
    new = [place for place in values if not first.has(table.columns[place])]  # there, the others held no labels
    if places := [place for place in new if place in likely]:
        return table.one_of(places, "label")
    if table.cells_of(GUESS) and not first.has(GUESS):
        raise FewlabelError(f"{table.path} is a sheet from suggest, with no labels in {found.columns[1] or 'label'!r}.")
    if possible := [p for p in new if not len(values[p]) == table.size > FEW_ROWS] + ([] if own else likely):
        raise FewlabelError(
            f"Cannot tell whether {table.path} has labels in {' or '.join(repr(table.columns[p]) for p in possible)}. "
            f"Say which with --label {found.columns[1] or 'none'!r} --label COLUMN, where COLUMN may be none."
        )
    return None


def _source(table: Table, label: int) -> str:
    return "the subfolders' names" if table.path.is_dir() else repr(table.columns[label])


def _column(table: Table, text: int, whose: str) -> str:
    return "" if table.path.is_dir() else f" from {whose} column {table.columns[text]!r}"


def gather(options: Namespace) -> Gathered:
    classes = read_classes(options.classes) if options.classes else {}
    if classes:
        print(f"Read the names of {len(classes):,} classes from {options.classes}.")
    name, *stated = options.label or [None]
    first = Table(options.file, (options.text, name), MAX_ROWS_IN_MEMORY, reading(options))
    print(first.description)
    text, label = first.text_column(options.text), None
    is_named = options.encoder != "auto" and not first.path.is_dir()  # an encoder of texts may be given files' names
    if first.names_pictures(text) and (not is_named or first.has_pictures(text)):
        first.take_as_pictures(text)
    if first.path.is_dir():
        label = 1 if name != "none" and first.has("label") else None
    elif name != "none" or first.has(name):
        if name or not classes or any(map(first.has, LABEL_NAMES)):
            label = first.label_column(text, name)
        elif holding := _holding(_filled(first, text), classes):  # with the classes' names there need be no labels
            label = first.one_of(holding, "label")
    found = Gathered((first.columns[text], None if label is None else first.columns[label]), classes, first.noun)
    found.add(first, text, label)
    labels = "no labels" if label is None else f"labels from {_source(first, label)}"
    print(f"Read {len(found.texts):,} {found.noun}s{_column(first, text, 'the')}, with {labels}.")

    for path in options.more:
        table = Table(path, (found.columns[0], *stated), MAX_ROWS_IN_MEMORY, reading(options, second_file=True))
        print(table.description)
        text = table.text_column(found.columns[0] if table.has(found.columns[0]) else None)
        if found.noun == "picture":
            table.take_as_pictures(text)
        elif path.is_dir():
            raise FewlabelError(
                f"{path} holds pictures, but {options.file} holds texts. A model reads one or the other."
            )
        label = _further_labels(table, text, first, found, stated)
        texts, labelled = len(found.texts), sum(map(bool, found.labels))
        found.add(table, text, label)
        new = counted(sum(map(bool, found.labels)) - labelled, "new label")
        labels = "no labels" if label is None else f"{new} from {_source(table, label)}"
        added = counted(len(found.texts) - texts, f"new {found.noun}")
        print(f"Read {added}{_column(table, text, 'its')}, with {labels}.")
    _check_labels(found)
    return found


def _check_labels(found: Gathered) -> None:
    counts, column = Counter(filter(None, found.labels)), found.columns[1]
    classes = counts.keys() | found.descriptions.keys()
    if len(classes) < 2:
        what = f"only one class, {next(iter(counts))!r}" if counts else "no labels"
        if found.noun == "picture":
            raise FewlabelError(
                f"The pictures have {what}. Put a few of each class into a subfolder, or label their rows."
            )
        raise FewlabelError(
            f"The column {column!r} has {what}. Label a few texts of at least two classes, or name them with --classes."
        )
    if len(counts) == len(found.texts) > FEW_ROWS:
        raise FewlabelError(f"The column {column!r} differs in every row, so it holds no classes. Check --label.")
    if len(classes) > MAX_CLASSES:
        raise FewlabelError(f"The column {column!r} has over the limit of {MAX_CLASSES:,} classes. Check --label.")
