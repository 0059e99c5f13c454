"""What a user can say about a file, in place of the rules in `docs/your-own-data.md`."""

from dataclasses import dataclass

from fewlabel.errors import FewlabelError, check_number

NO_SEPARATOR = "\x1f"  # for a file of one column, whose commas are just text
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "none": NO_SEPARATOR}


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    sep: str | None = None  # one character, "tab" or "none"
    sheet: str | None = None
    header_row: int | None = None  # counted from 1, as a spreadsheet does
    no_header: bool = False

    def __post_init__(self) -> None:
        if self.header_row is not None:
            check_number("--header-row", self.header_row, 1, whole=True)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise FewlabelError(f"--sep must be one character, 'tab' or 'none'; got {self.sep!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise FewlabelError(f"--encoding {self.encoding} is not known. Try utf-8, cp1252 or cp1251.") from error

    @property
    def separator(self) -> str | None:
        return SEPARATOR_NAMES.get(self.sep or "", self.sep)
