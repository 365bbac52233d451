"""A text file of numbers in columns, with whatever separates them, and any titles or comments above them."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from trajectories.errors import InputError

MIN_COLUMNS = 4  # a line with fewer is a title
MAX_TITLES = 1000
MAX_ROWS = 5_000_000  # over an hour at 1 kHz
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])[,;\t]")  # which starts like a comment


class Table:
    def __init__(self, name: str, content: bytes) -> None:
        self.name, self._content = name, content
        self.titles: list[str] = []
        """The lines above the first row, of which one may be a header."""
        if b"\0" in content[:1000]:
            raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8 text or CSV.")
        for self.first_line, line in self._lines():  # noqa: B020
            self._delimiter = _find_delimiter(line)
            self.first_row = cells = _split(line, self._delimiter)
            numbers = sum(map(_is_number, cells))
            if not _is_comment(line) and len(cells) >= MIN_COLUMNS and (numbers >= MIN_COLUMNS or _is_number(cells[0])):
                return
            self.titles.append(line.strip())
            if len(self.titles) > MAX_TITLES:
                break
        raise InputError(
            f"{name} has no rows of numbers. A trajectory needs 2 or more, each a position and a rotation."
        )

    @property
    def width(self) -> int:
        """The columns of the first row, without empty ones at its end."""
        return _filled(self.first_row)

    def fits(self, header: Sequence[str]) -> bool:
        """Whether a header has a name for each column. Only a delimiter can leave a column empty."""
        return _filled(header) == self.width or (self._delimiter is not None and len(header) >= self.width)

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def read(self, columns: dict[str, int], group: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's line number (N,), its numbers in some columns (N, C), and which text its column `group` has."""
        lines, values, groups = array("q"), array("d"), array("q")
        texts: dict[str, int] = {}
        marks: dict[str, int] = {}  # the first line with a decimal point, and with a decimal comma
        width, needed = self.width, max(*columns.values(), group or 0) + 1
        for number, line in self._lines():
            if number < self.first_line or _is_comment(line) or not line.strip(' \t,;"\n'):
                continue
            cells = _split(line, self._delimiter)
            if len(cells) < max(width, needed) or _filled(cells) > len(self.first_row):
                raise self.error(number, f"it has {len(cells)} columns, where {max(width, needed)} are expected.")
            chosen = [cells[index] for index in columns.values()]
            marks |= {mark: number for mark in ".," if mark not in marks and mark in "".join(chosen)}
            try:
                values.extend(map(_number, chosen))
            except ValueError:
                column, cell = next(pair for pair in zip(columns, chosen, strict=True) if not _is_number(pair[1]))
                found = repr(cell.strip()[:40]) if cell.strip() else "empty"
                raise self.error(number, f"{column} is {found}, and should be a number.") from None
            lines.append(number)
            groups.append(0 if group is None else texts.setdefault(cells[group].strip(), len(texts)))
            if len(lines) > MAX_ROWS:
                raise InputError(f"{self.name} has over {MAX_ROWS:,} rows. Cut it short, or keep every tenth row.")
        if len(marks) > 1:
            raise self.error(
                marks[","], f"a number has a comma, but line {marks['.']} has a decimal point. Use points alone."
            )
        return np.array(lines), np.array(values).reshape(len(lines), -1), np.array(groups)

    def _lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(io.TextIOWrapper(io.BytesIO(self._content), "utf-8-sig", "replace"), 1)


def header_cells(title: str) -> list[str]:
    """A line as the names of columns, in lower case: "# format: t X [m]" gives "t" and "x[m]"."""
    text = re.sub(r" +(?=[\[(])", "", re.sub(r'^("?)[#%]+ *(\w+: )?', r"\1", title.lower()))
    return [cell.strip() for cell in _split(text, _find_delimiter(text))]


def _find_delimiter(line: str) -> str | None:
    """The first that makes columns. None is any run of spaces, as between numbers with decimal commas."""
    words = line.split()
    spaced = " " in line.strip() and len(words) >= MIN_COLUMNS and all(map(_is_number, words))
    if spaced and not re.search(r",\s", line):
        return None
    return next((delimiter for delimiter in "\t;," if len(_split(line, delimiter)) >= MIN_COLUMNS), None)


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.partition(" #")[0].replace('"', "").split()
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.split(delimiter)


def _filled(cells: Sequence[str]) -> int:
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def _is_comment(line: str) -> bool:
    return line.lstrip(' \t"').startswith(("#", "%")) and not SPREADSHEET_ERROR.match(line)


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True
