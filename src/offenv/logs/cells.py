"""Cells into numbers, flags and labels, or a message that names the cell."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.names import composed, quoted

pc: Any = pyarrow.compute  # its functions are made at import, where a type checker cannot see them

MISSING = ("", "nan", "-nan", "na", "n/a", "<na>", "nat", "null", "none")
MISSING += ("#n/a", "#div/0!", "#value!", "#num!", "#ref!")  # as spreadsheets leave them
_NUMBER = r"^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_COMMENT = r"\s+#.*"  # at the end of a row
# Each separator of thousands, and the numbers in which it can be nothing else.
_THOUSANDS = {
    ",": r"^[+-]?[1-9]\d{0,2}(,\d{3})+\.\d+$",
    ".": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+$",
    **{mark: rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([.,]\d+)?$" for mark in "\xa0\u202f'\u2019"},
}
# As Python, NumPy and Torch print them. With no comma, (1.5) may be an accountant's negative number.
_LIST = r"^(\[.*\]|\(.*,.*\)|(array|tensor)\(.*\))$"
_WRAPPERS = r"(np\.\w+|array|tensor)\(|, *(dtype|device|grad_fn|requires_grad)=[^)]*|[()]"
_TRUE = ("true", "t", "yes", "y")
_FALSE = ("false", "f", "no", "n")


@dataclass(frozen=True)
class Cells:
    """Some rows of one column."""

    values: Any  # a PyArrow array
    path: Path | str
    name: str
    rows: Array

    def place(self, index: int) -> str:
        return f"{self.path}, row {self.rows[index]}, column {quoted(self.name)}"

    def cite(self, index: int) -> str:
        return f"{self.place(index)}: {quoted(self.values[index].as_py())}"


class NumberReader:
    """Reads the numbers of one file, which must agree on a decimal mark. Empty cells become NaN."""

    def __init__(self, point_may_group: bool) -> None:
        self._first: dict[str, str] = {}  # mark -> the first cell that has it
        self._proven = set() if point_may_group else {"."}  # marks that cannot be separating thousands

    def numbers(self, cells: Cells) -> Array:
        """`(n,)`, or `(n, k)` for a column of lists."""
        values = decoded(cells.values)
        if is_text(values.type):
            return self._parse(cells, trimmed(values))
        if _is_numeric(values.type):
            return floats(values)
        if is_list(values.type) and (_is_numeric(values.type.value_type) or is_text(values.type.value_type)):
            return _unpack(cells)
        raise InputError(
            f"{cells.path}: column {quoted(cells.name)} holds {values.type}, not numbers or lists of them. "
            "In place of images or nested values, log a state estimate."
        )

    def flags(self, cells: Cells) -> Array:
        values = decoded(cells.values)
        if is_text(values.type):
            text = pc.utf8_lower(trimmed(values))
            true = _among(text, _TRUE) | mask(pc.match_substring_regex(text, r"^1([.,]0*)?(e\+?0+)?$"))
            false = _among(text, _FALSE + MISSING) | mask(pc.is_null(text))
            false |= mask(pc.match_substring_regex(text, r"^0([.,]0*)?(e\+?0+)?$"))
        else:
            numbers = self.scalars(cells)
            true, false = numbers == 1, (numbers == 0) | np.isnan(numbers)
        if not (true | false).all():
            raise InputError(f"{cells.cite(int(np.argmin(true | false)))} should be true or false (1 or 0).")
        return true

    def scalars(self, cells: Cells) -> Array:
        numbers = self.numbers(cells)
        if numbers.size > len(numbers):
            raise InputError(f"{cells.path}: column {quoted(cells.name)} should hold one value a row.")
        return numbers.reshape(-1) if numbers.size else np.full(len(numbers), np.nan)

    def finish(self) -> None:
        for mark, cell in self._first.items():
            if mark not in self._proven:
                raise InputError(
                    f"{cell} is ambiguous, as {mark!r} could mark decimals or thousands. Save the table with "
                    "commas between cells, decimal points and no thousands separators."
                )

    def _parse(self, cells: Cells, text: Any) -> Array:
        try:
            numbers = floats(pc.if_else(pc.equal(text, ""), None, text))
        except pa.ArrowInvalid:
            text = pc.replace_substring(pc.utf8_lower(without_missing(text)), "\N{MINUS SIGN}", "-")
            if (lists := mask(pc.match_substring_regex(text, "(?s)" + _LIST))).any():
                return _unpack(_split_lists(cells, text, lists))
            text = pc.if_else(pc.equal(text, "true"), "1", pc.if_else(pc.equal(text, "false"), "0", text))
            if _first_not_a_number(text) >= 0:
                text = _without_thousands(pc.replace_substring_regex(text, _COMMENT, ""))
            if (bad := _first_not_a_number(text)) >= 0:
                raise InputError(
                    f"{cells.cite(bad)} is not a number. Write plain numbers, with no units or separators."
                ) from None
            self._note_mark(",", cells, text)
            numbers = floats(pc.replace_substring(text, ",", "."))
        self._note_mark(".", cells, text)
        return numbers

    def _note_mark(self, mark: str, cells: Cells, text: Any) -> None:
        if mark in self._first and mark in self._proven:
            return
        marked = mask(pc.match_substring(text, mark))
        if not marked.any():
            return
        self._first.setdefault(mark, cells.cite(int(np.argmax(marked))))
        if len(self._first) > 1:
            raise InputError(
                f"{self._first[',']} has a comma, but {self._first['.']} has a point. "
                "Use one decimal mark, and no thousands separators."
            )
        if (marked & ~mask(pc.match_substring_regex(text, _GROUPED))).any():
            self._proven.add(mark)


def label_codes(cells: Cells, known: dict[str, int]) -> Array:
    """Each cell's number in `known`, which grows as labels appear. An empty cell is -1."""
    values = decoded(cells.values)
    if pa.types.is_nested(values.type):
        raise InputError(f"{cells.path}: column {quoted(cells.name)} should hold one name or number a row.")
    encoded = pc.dictionary_encode(pc.fill_null(trimmed(pc.cast(values, pa.string())), ""))
    labels = map(composed, encoded.dictionary.to_pylist())
    codes = [-1 if label in ("", "nan") else known.setdefault(label, len(known)) for label in labels]
    return np.array(codes, np.int32)[encoded.indices.to_numpy()]


def counter(cells: Cells) -> Array:
    """The numbers of a column that nobody asked for, and so may hold anything: NaN if it does."""
    try:
        return NumberReader(point_may_group=False).scalars(cells)
    except InputError:
        return np.full(len(cells.rows), np.nan)


def trimmed(text: Any) -> Any:
    return pc.utf8_trim_whitespace(pc.cast(text, pa.string()))


def without_missing(text: Any) -> Any:
    """The trimmed text, with a null for each word that stands for a missing value."""
    text = trimmed(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)


def _first_not_a_number(text: Any) -> int:
    """Its index, or -1 if every cell is a number or is missing."""
    return pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()


def _without_thousands(text: Any) -> Any:
    for mark, grouped in _THOUSANDS.items():
        text = pc.if_else(pc.match_substring_regex(text, grouped), pc.replace_substring(text, mark, ""), text)
    return text


def _split_lists(cells: Cells, text: Any, lists: Array) -> Cells:
    if (others := ~lists & mask(pc.is_valid(text))).any():
        raise InputError(
            f"{cells.cite(int(np.argmax(others)))} is not a list in brackets, as row "
            f"{cells.rows[np.argmax(lists)]} is. Write a whole list on every row."
        )
    if (shortened := mask(pc.match_substring(text, "..."))).any():
        raise InputError(
            f"{cells.place(int(np.argmax(shortened)))}: the list was printed with '...' in place of some "
            "values. Write it in full, with tolist()."
        )
    if mask(pc.match_substring(text, "(")).any():
        text = pc.replace_substring_regex(text, _WRAPPERS, "")
    items = pc.utf8_trim(pc.replace_substring(text, ",", " "), "[] \r\n")
    return replace(cells, values=pc.ascii_split_whitespace(pc.if_else(pc.equal(items, ""), None, items)))


def _unpack(cells: Cells) -> Array:
    lengths = pc.fill_null(pc.list_value_length(cells.values), 0).to_numpy()
    filled = lengths > 0
    width = int(lengths[np.argmax(filled)])
    if (odd := filled & (lengths != width)).any():
        index = int(np.argmax(odd))
        raise InputError(f"{cells.place(index)}: {lengths[index]} values, where earlier rows have {width}.")
    numbers = np.full((len(lengths), width), np.nan)
    items = replace(cells, values=cells.values.flatten(), rows=np.repeat(cells.rows, lengths))
    numbers[filled] = NumberReader(point_may_group=False).scalars(items).reshape(int(filled.sum()), width)
    return numbers


def floats(values: Any) -> Array:
    return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def mask(values: Any) -> Array:
    return pc.fill_null(values, False).to_numpy(zero_copy_only=False)


def _among(text: Any, words: tuple[str, ...]) -> Array:
    return mask(pc.is_in(text, pa.array(words)))


def decoded(values: Any) -> Any:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: Any) -> bool:
    types = pa.types
    return any(
        test(kind)
        for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal, types.is_null)
    )
