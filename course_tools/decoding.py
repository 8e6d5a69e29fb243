"""Bytes that somebody's editor or spreadsheet saved, as text."""

import chardet

# What those programs save. Among all encodings, a few names would be too little to choose by.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ONE_BYTE = ["mac_roman", "cp850", "cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1255", "cp1256"]
_EAST_ASIAN = ["cp932", "cp949", "gb18030", "big5"]
_ENCODINGS = _UNICODE + _ONE_BYTE + _EAST_ASIAN


def decode(data: bytes) -> tuple[str, str]:
    """The text and, where that could be wrong, the name of the encoding that was guessed. Otherwise it is empty."""
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"  # There is none for a file that is not text.
    text = data.decode(encoding, errors="replace")
    is_certain = text.isascii() or encoding.lower().startswith("utf")
    guess = "" if is_certain else encoding.lower()
    return text, guess
