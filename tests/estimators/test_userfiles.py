import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import FewlabelError
from fewlabel.userfiles.spreadsheet import guard, unguard
from fewlabel.userfiles.table import Table, read_examples

TEXTS = [
    'Café, and "more"; yes',
    "two\nlines here",
    "a plain third text",
    "=1+1 is two",
    "the fifth one",
    "and a last text",
]
LABELS = ["NA", "None", None, "-1", "NA", None]
FRAME = pd.DataFrame({"id": range(6), "text": TEXTS, "label": LABELS})


def read(path, text=None, label=None):
    table = Table(path, (text, label))
    column = table.text_column(text)
    found = read_examples(table, column, table.label_column(column, label))
    return found.texts, found.labels


def written(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("above", ["", "Tickets, May\r\n\r\n", "Tickets{0}{0}\r\n{0}{0}\r\n", "sep={0}\r\n"])
def test_delimited_files(tmp_path, encoding, separator, above):
    content = (
        above.format(separator)
        + FRAME.to_csv(index=False, sep=separator, lineterminator="\r\n")
        + f"{separator}\r\n\r\n"
    )
    assert read(written(tmp_path, content.encode(encoding))) == (TEXTS, LABELS)


def test_the_other_formats(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    FRAME.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["exported in May"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2)
        book.sheets["Data"]["A1"] = "Tickets"
        book.sheets["Data"]["C7"].data_type = "s"
    for name in ("t.parquet", "t.jsonl", "t.xlsx"):
        assert read(tmp_path / name) == (TEXTS, LABELS)


def test_spellings_of_a_label(tmp_path):
    path = written(tmp_path, "text,label\na,Spam\nb, spam \nc,Spam\nd,1\ne,1.0\nf,1.10\ng,\u00a0\n")
    assert read(path)[1] == ["Spam", "Spam", "Spam", "1", "1", "1.10", None]


def test_columns_are_found_by_their_content(tmp_path):
    rows = "".join(
        f"{i},{'EU US'.split()[i % 2]},a longer text number {i},{'ab'[i % 2] if i < 4 else ''}\n" for i in range(12)
    )
    assert read(written(tmp_path, "Nr,Region,Anliegen,Team\n" + rows))[1][:5] == ["a", "b", "a", "b", None]
    assert read(tmp_path / "table.csv", label="region")[1][:2] == ["EU", "US"]


@pytest.mark.parametrize(("name", "header"), [("t.csv", "text\n"), ("t.txt", "")])
def test_one_column_keeps_its_commas(tmp_path, name, header):
    texts = ["well, this is fine", "no, that is not fine at all", '"Yes," she said, twice']
    table = Table(written(tmp_path, header + "\n".join(texts), name))
    assert read_examples(table, table.text_column(), None).texts == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("text,label\n", "no rows"),
        ("text,label\nfine,a\nwell, no,b\n", "line 3: 3 cells under 2 columns"),
        ('text,label\nfine,a\n"never closed,b\nmore,a\n', "line 3: a quote is not closed"),
        ("a fine film,good\na dull film,bad\nlovely,good\n", "Add a row that names the columns"),
        ("subject,answer,label\nfirst words,other words,a\n", "'subject', 'answer'. Say with --text"),
        ("text\nwords\n", "no column of labels"),
        (b"PK\x03\x04 broken", "not a readable XLSX"),
        (b"PAR1 broken", "damaged Parquet"),
        (b"text,label\n\x81\x8d,a\n", "Save it as UTF-8"),
        ("text,label\n" + "x" * 1_000_002 + ",a\n", "limit of 1,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(FewlabelError, match=message):
        read(written(tmp_path, content))


def test_too_many_rows(tmp_path):
    with pytest.raises(FewlabelError, match="limit of 5 rows"):
        Table(written(tmp_path, FRAME.to_csv()), limit=5)


def test_one_text_with_two_labels(tmp_path):
    with pytest.warns(UserWarning, match="rows 2, 5 have one text but the labels 'a' and 'b'"):
        read(written(tmp_path, "text,label\nSame words,a\nothers,b\n\nsame  words,b\n"))


def test_guard():
    cells = ["=1+1", "+a", "-", "@x", "\t=1", "-1", "+2.5e3", "a=b", "-1+1"]
    assert [guard(cell) != cell for cell in cells] == [True] * 5 + [False] * 3 + [True]


@given(st.text("='+-@1. a", max_size=5))
def test_guarded_cells_read_back(cell):
    assert unguard(guard(cell)) == cell
