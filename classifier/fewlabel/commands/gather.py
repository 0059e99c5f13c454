"""What `fit` learns from: a first file, sheets that were filled in, further texts, and the names of the classes."""

import re
import warnings
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, field

from fewlabel.commands.options import reading
from fewlabel.errors import FewlabelError, counted
from fewlabel.userfiles.classes import MAX_CLASSES, read_classes
from fewlabel.userfiles.names import GUESS, LABEL_NAMES, key, tidy
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, Table, read_examples


@dataclass
class Gathered:
    columns: tuple[str, str | None]
    descriptions: dict[str, str]
    texts: list[str] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    picked: list[bool] = field(default_factory=list)  # labelled because `suggest` asked
    places: list[str] = field(default_factory=list)  # the file and row that each label came from

    def add(self, table: Table, text: int, label: int | None) -> None:
        """A label for a text that is there already, and has none, fills that blank."""
        examples, guess = read_examples(table, text, label), table.place_of(GUESS)
        suggested = set() if guess is None else {line for line, cells in table.rows() if tidy(cells[guess])}
        spelt = {key(name): name for name in (*self.labels, *self.descriptions) if name}
        earlier = {tidy(words): row for row, words in enumerate(self.texts)} if label is not None else {}
        earlier |= {tidy(words): row for row, words in enumerate(self.texts) if earlier and self.labels[row]}
        for line, words, name in zip(examples.lines, examples.texts, examples.labels, strict=True):
            name = name and spelt.get(key(name), name)
            place, row = f"{table.path.name}, row {line}", earlier.get(tidy(words))
            if row is None:
                self.texts.append(words)
                self.labels.append(name)
                self.picked.append(line in suggested)
                self.places.append(place)
            elif name and self.labels[row] is None:
                self.labels[row], self.picked[row], self.places[row] = name, line in suggested, place
            elif name and name != self.labels[row]:
                kept = f"{self.places[row]} has the same text as {self.labels[row]!r}, which is kept"
                warnings.warn(f"{place} says {name!r}, but {kept}.", stacklevel=1)


def _label_column(table: Table, text: int, asked: str | None, classes: dict[str, str]) -> int | None:
    """With the classes' names there need be no labels, so only a column that clearly holds some is taken."""
    if asked or not classes or any(table.has(name) for name in LABEL_NAMES):
        return table.label_column(text, asked)
    names = set(map(key, classes))
    holding = {place for _, cells in table.rows() for place, cell in enumerate(cells) if key(cell) in names}
    places = sorted(place for place in holding if place not in (text, table.place_of(GUESS)))
    return table.one_of(places, "label") if places else None


def gather(options: Namespace) -> Gathered:
    classes = read_classes(options.classes) if options.classes else {}
    if classes:
        print(f"Read the names of {len(classes):,} classes from {options.classes}.")
    table = Table(options.file, (options.text, options.label), MAX_ROWS_IN_MEMORY, reading(options))
    print(table.description)
    text = table.text_column(options.text)
    label = _label_column(table, text, options.label, classes)
    found = Gathered((table.columns[text], None if label is None else table.columns[label]), classes)
    found.add(table, text, label)
    labels = "no labels" if label is None else f"labels from {found.columns[1]!r}"
    print(f"Read {len(found.texts):,} texts from the column {found.columns[0]!r}, with {labels}.")

    for path in filter(None, [options.unlabelled, *options.more]):
        table = Table(path, (found.columns[0],), MAX_ROWS_IN_MEMORY, reading(options, second_file=True))
        print(table.description)
        text = table.text_column(found.columns[0] if table.has(found.columns[0]) else None)
        before, label_name = (len(found.texts), sum(map(bool, found.labels))), found.columns[1] or "label"
        if table.has(GUESS):
            found.add(table, text, table.label_column(text, label_name))
            print(f"Read {counted(sum(map(bool, found.labels)) - before[1], 'new label')} from that sheet.")
        else:
            found.add(table, text, None)
            print(f"Read {len(found.texts) - before[0]:,} unlabelled texts from its column {table.columns[text]!r}.")
            if table.has(label_name):
                unread = f"The column {label_name!r} of {table.path} is not read"
                warnings.warn(f"{unread}: only a sheet from suggest, with its {GUESS}, adds labels.", stacklevel=1)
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

    keys = set(map(key, classes))
    joined = [name for name in counts if re.search(r"\S\s*[;|]\s*\S", name) or _joins(name, keys)]
    unnamed = [name for name in counts if name not in found.descriptions]
    doubts = {
        "One text has one class, so each of these counts as a class of its own: {}. Keep the main one.": joined,
        "These labels are not among the named classes: {}.": unnamed if found.descriptions else [],
        "Only one text has the label {}. Is it misspelt?": [name for name in unnamed if counts[name] == 1],
    }
    for message, names in doubts.items():
        if names:
            warnings.warn(message.format(", ".join(map(repr, sorted(names)[:10]))), stacklevel=1)


def _joins(name: str, keys: set[str]) -> bool:
    """Whether it is a list of other classes."""
    parts = re.split(r"[,/+&]", name)
    return len(parts) > 1 and all(key(part) in keys for part in parts)
