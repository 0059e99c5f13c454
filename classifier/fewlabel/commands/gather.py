"""What `fit` learns from: a first file, sheets that were filled in, further texts, and the names of the classes."""

import warnings
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from fewlabel.commands.options import reading
from fewlabel.commands.outputs import GUESS, PREDICTED, TEXT_ID, text_id
from fewlabel.errors import FewlabelError, counted
from fewlabel.spelling import key
from fewlabel.userfiles.classes import MAX_CLASSES, read_classes
from fewlabel.userfiles.header import LABEL_NAMES
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, Table, read_examples


@dataclass
class Gathered:
    columns: tuple[str, str | None]
    descriptions: dict[str, str]
    texts: list[str] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    picked: list[bool] = field(default_factory=list)  # labelled on request, and so no random sample
    places: list[str] = field(default_factory=list)  # the file and row that each label came from

    def add(self, table: Table, text: int, label: int | None) -> None:
        """A label for a text of an earlier file fills its blank, or replaces its label."""
        examples, ids, guesses = read_examples(table, text, label), table.cells_of(TEXT_ID), table.cells_of(GUESS)
        is_sheet = table.has(GUESS) and bool(self.texts or not guesses)  # or else a first file has taken in a sheet
        spelt = {key(name): name for name in (*self.labels, *self.descriptions) if name}
        earlier = defaultdict(list)
        for row, words in enumerate(self.texts if label is not None else ()):
            earlier[text_id(words)].append(row)
        for line, words, name in zip(examples.lines, examples.texts, examples.labels, strict=True):
            name, place = name and spelt.get(key(name), name), f"{table.path.name}, row {line}"
            rows = earlier and (earlier.get(ids.get(line, "")) or earlier.get(text_id(words)))
            if not rows:
                self.texts.append(words)
                self.labels.append(name)
                self.picked.append(is_sheet or line in guesses)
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


def _holding(table: Table, text: int, classes: Iterable[str]) -> int | None:
    """The column in which most of the filled cells name one of these classes. A model's guesses are no labels."""
    names, ours = set(map(key, classes)), (GUESS, *PREDICTED)
    places = [p for p, column in enumerate(table.columns) if p != text and not column.startswith(ours)]
    counts = Counter((p, key(cells[p]) in names) for _, cells in table.rows() for p in places if cells[p].strip())
    holding = [place for place in places if counts[place, True] > counts[place, False]]
    return table.one_of(holding, "label") if holding else None


def gather(options: Namespace) -> Gathered:
    classes = read_classes(options.classes) if options.classes else {}
    if classes:
        print(f"Read the names of {len(classes):,} classes from {options.classes}.")
    table = Table(options.file, (options.text, options.label), MAX_ROWS_IN_MEMORY, reading(options))
    print(table.description)
    text = table.text_column(options.text)
    if options.label or not classes or any(table.has(name) for name in LABEL_NAMES):
        label: int | None = table.label_column(text, options.label)
    else:  # with the classes' names there need be no labels
        label = _holding(table, text, classes)
    found = Gathered((table.columns[text], None if label is None else table.columns[label]), classes)
    found.add(table, text, label)
    labels = "no labels" if label is None else f"labels from {found.columns[1]!r}"
    print(f"Read {len(found.texts):,} texts from the column {found.columns[0]!r}, with {labels}.")

    for path in options.more:
        table = Table(path, (found.columns[0],), MAX_ROWS_IN_MEMORY, reading(options, second_file=True))
        print(table.description)
        text = table.text_column(found.columns[0] if table.has(found.columns[0]) else None)
        if named := [name for name in (found.columns[1], "label") if table.has(name)]:
            label = table.label_column(text, named[0])
        else:
            label = _holding(table, text, [*filter(None, found.labels), *classes])
        if label is None and table.has(GUESS):
            raise FewlabelError(f"{path} is a sheet from suggest, but has no column {found.columns[1] or 'label'!r}.")
        texts, labelled = len(found.texts), sum(map(bool, found.labels))
        found.add(table, text, label)
        new = counted(sum(map(bool, found.labels)) - labelled, "new label")
        labels = "no labels" if label is None else f"{new} from {table.columns[label]!r}"
        print(
            f"Read {counted(len(found.texts) - texts, 'new text')} from its column {table.columns[text]!r}, "
            f"with {labels}."
        )
    _check_labels(found)
    return found


def _check_labels(found: Gathered) -> None:
    counts, column = Counter(filter(None, found.labels)), found.columns[1]
    classes = counts.keys() | found.descriptions.keys()
    if len(classes) < 2:
        what = f"only one class, {next(iter(counts))!r}" if counts else "no labels"
        raise FewlabelError(
            f"The column {column!r} has {what}. Label a few texts of at least two classes, or name them with --classes."
        )
    if len(counts) == len(found.texts) > 10:
        raise FewlabelError(f"The column {column!r} differs in every row, so it holds no classes. Check --label.")
    if len(classes) > MAX_CLASSES:
        raise FewlabelError(f"The column {column!r} has over the limit of {MAX_CLASSES:,} classes. Check --label.")
