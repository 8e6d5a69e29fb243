"""Reads the TOML files that people write: lesson.toml, assignments and plans.

A schema is a dataclass with a field for each key. msgspec checks each value against its field's type, and the
`description` in that type finishes the sentence "It must be ...".
"""

import dataclasses
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

import msgspec
from msgspec import Meta

from .spelling import nearest

Text = Annotated[str, Meta(description="text in quotes")]
Title = Annotated[str, Meta(pattern=r"\S", description="some words in quotes")]
Texts = Annotated[list[str], Meta(description="a list of texts in quotes")]

Schema = TypeVar("Schema")
Keys = tuple[str | int, ...]
"""The way to a value, such as ("part", 0, "minutes") for the minutes of the first [[part]]."""


class TomlError(ValueError):
    """Its message names the file and, where they are known, the line and the key."""


class TomlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeError:
            raise TomlError(f"{path} is not UTF-8. Save it with that encoding.") from None
        self._lines = text.rstrip().split("\n")
        try:
            self.data = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(error) from None

    def table(self, schema: type[Schema], keys: Keys = ()) -> Schema:
        """The table at `keys`, or the whole file, as an instance of `schema`."""
        table = _look_up(self.data, keys)
        types = get_type_hints(schema, include_extras=True)
        for key in table:
            if key not in types:
                raise self.error((*keys, key), f"is not a known key. Did you mean `{nearest(key, types)}`?")
            self.require((*keys, key), types[key])
        for key in _required_keys(schema):
            if key not in table:
                raise self.error((*keys, key), f"is missing. It must be {_description(types[key])}.")
        return schema(**table)

    def require(self, keys: Keys, annotated_type: Any) -> None:
        """Raise unless the value at `keys` has this type."""
        value = _look_up(self.data, keys)
        try:
            msgspec.convert(value, annotated_type)
        except msgspec.ValidationError:
            raise self.error(keys, f"must be {_description(annotated_type)}, not {value!r}.") from None

    def error(self, keys: Keys, complaint: str, item: str | None = None) -> TomlError:
        """An error to raise. If the value is a list, `item` is the text in it that is wrong."""
        # A key that is missing has no line, but its table may have one.
        line = self._line_of(keys, item) or self._line_of(keys[:-1], item)
        place = f"{self.path}, line {line}" if line else str(self.path)
        name = ".".join(key for key in keys if isinstance(key, str))
        return TomlError(f"{place}: `{name}` {complaint}")

    def _syntax_error(self, error: tomllib.TOMLDecodeError) -> TomlError:
        number = len(self._lines)
        if found := re.search(r"line (\d+)", str(error)):
            number = min(int(found[1]), number)
        return TomlError(f"{self.path}, line {number}: `{self._lines[number - 1].strip()}`: {error}.")

    def _line_of(self, keys: Keys, item: str | None) -> int | None:
        """tomllib keeps no positions, so one more line is parsed each time, until the key is there."""
        if not keys:
            return None
        first = 1
        for last in range(1, len(self._lines) + 1):
            try:
                so_far = tomllib.loads("\n".join(self._lines[:last]))
            except tomllib.TOMLDecodeError:
                continue  # The value goes on in the next line.
            if _look_up(so_far, keys) is not None:
                return first if item is None else self._line_of_item(item, first, last)
            first = last + 1
        return None

    def _line_of_item(self, item: str, first: int, last: int) -> int:
        """Searches from the end, so that an item that is given twice is reported where it is repeated."""
        quoted = re.compile(rf"""[^#]*["']{re.escape(item)}["']""")
        for number in range(last, first, -1):
            if quoted.match(self._lines[number - 1]):
                return number
        return first


def _look_up(data: Any, keys: Keys) -> Any:
    """None if there is no such value. TOML has no None of its own."""
    try:
        for key in keys:
            data = data[key]
    except (LookupError, TypeError):
        return None
    return data


def _required_keys(schema: Any) -> list[str]:
    return [
        field.name
        for field in dataclasses.fields(schema)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    ]


def _description(annotated_type: Any) -> str:
    _, meta = get_args(annotated_type)
    return meta.description
