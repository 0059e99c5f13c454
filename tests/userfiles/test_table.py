import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import FewlabelError
from fewlabel.userfiles.formats import ReadOptions
from fewlabel.userfiles.spreadsheet import guard, unguard, write_table
from fewlabel.userfiles.table import Table, read_examples

pytestmark = pytest.mark.filterwarnings("ignore:.*--sheet chooses")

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


def read(path, text=None, label=None, **options):
    table = Table(path, (text, label), options=ReadOptions(**options))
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
        ("text,label\nfine,a\nwell, no,b\n", "row 3: 3 cells are more than the header has"),
        ('text,label\nfine,a\n"never closed,b\nmore,a\n', "line 3: a quote is not closed"),
        ("a fine film,good\na dull film,bad\nlovely,good\n", "Add a row that names the columns"),
        ("subject,answer,label\nfirst words,other words,a\n", "'subject', 'answer'. Say with --text"),
        ("text\nwords\n", "no column of labels"),
        (b"PK\x03\x04 broken", "not a readable XLSX"),
        (b"PAR1 broken", "damaged Parquet"),
        ("text,label\ncafé,a\nnaïve,b\n".encode() + b"it\x92s,b\n", "Save it as UTF-8"),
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


def hundred(header="text,label", separator=",", **special):
    """A header and 100 rows, of which some are given as row_3="..."."""
    rows = [special.get(f"row_{n}", f"ticket number {n} about a card{separator}{'ab'[n % 2]}") for n in range(100)]
    return "\n".join([header, *rows]) + "\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", ["Где моя новая карта?", "Перевод до сих пор не пришёл", "Почему с меня списали деньги дважды"]),
        ("cp1250", ["Gdzie jest moja nowa karta płatnicza?", "Przelew wciąż nie dotarł", "Dlaczego pobrano opłatę"]),
        ("ascii", ["a page\fand the next", "plain words", "and more"]),
    ],
)
def test_other_encodings_read_as_the_clean_file(tmp_path, encoding, texts):
    rows = pd.DataFrame({"text": [f"{text} {n}" for n in range(10) for text in texts], "label": ["a", "b"] * 15})
    assert read(written(tmp_path, rows.to_csv(index=False).encode(encoding)))[0] == rows["text"].tolist()


def test_a_text_file_that_starts_with_commas_has_one_text_a_line(tmp_path):
    lines = ["Hello, my card is lost, please help", "Well, text, label and so on", "Where is my refund"]
    table = Table(written(tmp_path, "\n".join(lines), "pool.txt"))
    assert read_examples(table, table.text_column(), None).texts == lines


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@given(st.text("a_x000B\v\r\n\1\ufffe='", max_size=12))
def test_any_text_survives_the_trip(tmp_path_factory, suffix, middle):
    path, texts = tmp_path_factory.mktemp("trip") / f"sheet{suffix}", [f"one{middle}two", "a\vb _x000B_"]
    write_table(path, [["text", "label"], [texts[0], "a"], [texts[1], "b"]])
    assert read(path)[0] == texts


def test_a_stated_encoding(tmp_path):
    path = written(tmp_path, hundred(row_0="Где карта,a").encode("cp1251"))
    assert read(path, encoding="cp1251")[0][0] == "Где карта"
    with pytest.raises(FewlabelError, match="not all in the encoding utf-8"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-be"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    content = "text,label\n" + "plain words and more of them,a\n" * 9000 + "café,b\n"
    assert read(written(tmp_path, content.encode(encoding)))[0][-1] == "café"


def test_two_stray_quotes_swallow_no_rows(tmp_path):
    content = hundred("text\tlabel", "\t", row_10='"so it begins\ta', row_65='a screen of 27"\tb')
    texts, _ = read(written(tmp_path, content, "t.tsv"))
    assert len(texts) == 100 and (texts[10], texts[65]) == ('"so it begins', 'a screen of 27"')
    table = Table(written(tmp_path, content.replace("\t", ",")))  # CSV has quoting, so it is told instead
    assert "quoted line breaks in row 12; 45 rows" in table.description


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (hundred("Ticket,Type", row_5="nice app,comment"), "header in row 1; 100 rows"),
        (hundred("Description,Support tickets\ntext,label"), "header in row 2, 1 row above it left out; 100 rows"),
        (hundred("Exported,May\ntext,Team"), "header in row 2, 1 row above it left out; 100 rows"),
        (hundred("Tickets of May\n\nTicket,Type"), "header in row 3, 1 row above it left out; 100 rows"),
    ],
    ids=lambda value: value[:20],
)
def test_the_header_is_found_and_reported(tmp_path, content, said):
    path = written(tmp_path, content)
    assert said in Table(path).description
    texts, labels = read(path)
    assert len(texts) == 100 and labels[:2] == ["a", "b"]


def test_the_options_replace_the_rules(tmp_path):
    rows = hundred("", "~").lstrip()
    assert len(read(written(tmp_path, rows), sep="~", no_header=True)[0]) == 100
    assert len(read(written(tmp_path, "text~label\n2025~2026\n" + rows), sep="~", header_row=2)[0]) == 100
    for bad, message in (
        ({"sep": "ab"}, "--sep"),
        ({"encoding": "rot13"}, "--encoding"),
        ({"header_row": 999}, "Row 999"),
    ):
        with pytest.raises(FewlabelError, match=message):
            read(tmp_path / "table.csv", **bad)


def test_a_legend_is_not_taken_for_the_table(tmp_path):
    def workbook(legend):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
            rows = pd.read_csv(written(tmp_path, hundred("Customer feedback,Type")))
            rows.to_excel(book, sheet_name="Feedback", index=False)
            rows[:legend].set_axis(["Description", "Label"], axis=1).to_excel(book, sheet_name="Legend", index=False)
        return tmp_path / "t.xlsx"

    with pytest.warns(UserWarning, match=r"'Feedback' is read, and not 'Legend' \(3 rows\)"):
        assert len(read(workbook(2))[0]) == 100
    with pytest.raises(FewlabelError, match="--sheet"):
        read(workbook(80))
    assert len(read(workbook(80), sheet="Legend")[0]) == 80


def test_a_tab_does_not_make_a_text_file_a_table(tmp_path):
    lines = ["first\tline", "the second line", "a third"]
    table = Table(written(tmp_path, "\n".join(lines), "pool.txt"))
    assert read_examples(table, table.text_column(), None).texts == lines
    assert len(read(written(tmp_path, hundred("Ticket\tType", "\t").encode("utf-16"), "excel.txt"))[0]) == 100


def test_a_spreadsheets_error_is_no_class(tmp_path):
    with pytest.warns(UserWarning, match="#N/A as a label: rows 3, 4"):
        assert read(written(tmp_path, "text,label\nv,a\nw,#N/A\nx,#REF!\ny,#1\n"))[1] == ["a", None, None, "#1"]


def test_unnamed_columns_that_are_filled_late(tmp_path):
    rows = [f"{['ham', 'spam'][n % 2]},message number {n} of the day,,," for n in range(300)]
    rows[282] = "ham,a message,that ran,over,"
    path = written(tmp_path, "\n".join(["v1,v2,,,", *rows]))
    assert Table(path).columns == ["v1", "v2", "", ""]
    assert read(path)[1] == ["ham", "spam"] * 150


@pytest.mark.parametrize(
    ("row", "message"),
    [("fine,a,,", None), ("a,b,c", "row 902: 3 cells"), ("x," * 50, "row 902"), ('"open,a', "line 902")],
)
def test_a_row_far_down_is_checked_like_the_first(tmp_path, row, message):
    path = written(tmp_path, "text,label\n" + "some words,a\nmore,b\n" * 450 + f"{row}\nlast,b\n")
    if message is None:
        assert read(path)[0][-2:] == ["fine", "last"]
    else:
        with pytest.raises(FewlabelError, match=message):
            read(path)
