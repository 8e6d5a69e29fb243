"""Reads a CSV file and its numbers, as spreadsheets and learning platforms save them."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...decoding import decode

MAX_TABLE_BYTES = 10 * 10**6


class Line(NamedTuple):
    number: int
    cells: list[str]


def readings(path: Path) -> list[list[Line]]:
    """The file's lines that are not blank, read with each usual delimiter. Commas come first."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_TABLE_BYTES / 1e6:.0f} MB.")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook. Save it as CSV.")
    text, guess = decode(data)
    if guess:
        print(f'Read {path} as {guess}. If names look wrong, save it as "CSV UTF-8".', file=sys.stderr)
    text = unicodedata.normalize("NFC", text).lstrip("\ufeff")
    csv.field_size_limit(MAX_TABLE_BYTES)  # Moodle's worksheet holds whatever a student typed online.
    try:
        return [list(_lines(text, delimiter)) for delimiter in ",;\t|"]
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}.") from None


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    first = 1
    for cells in reader:
        if "".join(cells).strip():
            yield Line(first, cells)
        first = reader.line_num + 1  # A quoted cell can span lines.


def read_number(text: str) -> float:
    """With a decimal point or a decimal comma. Raises ValueError, with words that can follow the text."""
    compact = re.sub(r"\s", "", unicodedata.normalize("NFKC", text))
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", compact):
        whole, rest = re.split("[.,]", compact)
        raise ValueError(f"could be {whole}{rest} or {float(f'{whole}.{rest}'):g}")
    if re.fullmatch(r"-?(\d+([.,]\d*)?|[.,]\d+)", compact):
        return float(compact.replace(",", "."))
    for thousands, decimal in (",.", ".,"):
        if re.fullmatch(rf"-?\d{{1,3}}(\{thousands}\d{{3}})+(\{decimal}\d+)?", compact):
            return float(compact.replace(thousands, "").replace(decimal, "."))
    raise ValueError("is not a number")
