"""A file of class names, each perhaps with a description."""

from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.spelling import key, tidy
from fewlabel.userfiles.formats import ReadOptions
from fewlabel.userfiles.header import LABEL_NAMES
from fewlabel.userfiles.table import Table

MAX_CLASSES = 1000
NAME_COLUMNS = (*LABEL_NAMES, "name", "classes", "classname", "class_name")


def read_classes(path: Path) -> dict[str, str]:
    """Each class's name, and the words that stand for it: that name, and its description if it has one.

    The names are in the column that is called so, or else in the first. Only such a name makes a row the header.
    """
    table = Table(path, limit=MAX_CLASSES + 20, options=ReadOptions(no_header=True))
    rows, header = [[tidy(cell) for cell in cells] for _, cells in table.rows()], table.columns
    for place, cells in enumerate(rows):
        keys = set(map(key, cells))
        if keys & set(NAME_COLUMNS) and (
            place == 0 or "description" in keys
        ):  # or else it may be a class called "topic"
            header, rows = cells, rows[place + 1 :]
            break
    names = next((place for place, column in enumerate(header) if key(column) in NAME_COLUMNS), 0)
    described = [place for place, column in enumerate(header) if key(column) == "description"]
    found: dict[str, str] = {}
    for cells in (cells for cells in rows if cells[names]):
        if key(cells[names]) in map(key, found):
            raise FewlabelError(f"{path} names the class {cells[names]!r} twice. Keep one row for each class.")
        details = [cells[place] for place in described or range(names + 1, len(cells))]
        found[cells[names]] = ": ".join(filter(None, [cells[names].replace("_", " "), *details]))
    if len(found) < 2:
        raise FewlabelError(f"{path} names fewer than two classes. Give each class a row of its own.")
    return found
