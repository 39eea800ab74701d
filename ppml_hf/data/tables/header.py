"""Finding the columns' names among a file's first lines: below a title, over two rows, and above a row of units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from pathlib import Path

from ppml_hf.errors import PpmlError, argument
from ppml_hf.reporting import say

Lines = list[Sequence[str]]
ROWS_BELOW = 10  # that are searched for numbers under a header of two rows
ONE_IN = 3  # where one name in so many is a number, the line is more likely data than a header
NUMBER = re.compile(r"[<>]?-?[\d.,]*\d[\d.,]*")
AMOUNT = (
    r"[kcdmµμunpf]?(g|l|mol|eq|iu|u|ie|kat)|ml|min|h|s|d|day|[cm]?m[23²³]?|1\.73 ?m[2²]|[x×]? ?10[\^*e]?\d+|cells|beats"
)
UNIT = re.compile(
    rf"(?i)[(\[].+[)\]]|({AMOUNT}|1)?( ?/ ?({AMOUNT}))+|%|°[cf]|kg|[mµμunp]g|[cm]m|[mdf]l|lbs?|mm ?hg|kpa|bpm"
    r"|y(ea)?rs|days|weeks|months|hours|jahren?|tage|ans|años|units?|einheit|y(es)?/no?|m/f|f/m|0/1|1/0"
)


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def split_header(head: Lines, header: bool | None, header_rows: int | None, path: Path) -> tuple[list[str], Lines]:
    """The names, and the lines below them. The header is the first line that is about as full as the rows."""
    head = [[cell.strip() for cell in row] for row in head]
    full = max(map(filled, head))
    first = next(number for number, row in enumerate(head) if filled(row) >= min(full, max(2, (full + 1) // 2)))
    height, asked_for_two = 1, header_rows == 2
    if header_rows != 1:
        if first > 0 and _groups_above(head[first - 1], head[first], asked_for_two):
            first, height = first - 1, 2
        elif len(head) > first + 1 and (asked_for_two or _names_below(*head[first : first + 2 + ROWS_BELOW])):
            height = 2
    names = _joined(head[first], head[first + 1]) if height == 2 else list(head[first])
    body = head[first + height :]
    if first:
        say(f"Passed over {sum(bool(filled(row)) for row in head[:first])} title line(s) at the top of {path}.")
    if header is None and sum(bool(re.fullmatch(r"-?[\d.,]+", name)) for name in names) >= len(names) / ONE_IN:
        raise PpmlError(
            f"The first row of {path} looks like data. "
            f"Pass {argument('header', False)} if it is, or {argument('header', True)} if not."
        )
    if body and _holds_units(body[0], names):
        say(f"Passed over the row of units in {path}.")
        return names, body[1:]
    return names, body


def _groups_above(upper: Sequence[str], lower: Sequence[str], asked: bool) -> bool:
    """A sparse line belongs to the header, and is no title, where it supplies a name or tells equal ones apart."""
    if len(upper) != len(lower) or not filled(upper):
        return False
    counts = Counter(lower)
    needed = any(top and counts[name] > 1 and name for top, name in zip(upper, lower, strict=True))
    supplied = any(top and not name for top, name in zip(upper, lower, strict=True))
    return asked or (filled(upper) > 1 and (needed or supplied))


def _names_below(upper: Sequence[str], lower: Sequence[str], *rows: Sequence[str]) -> bool:
    """A name that spans several columns has words below it, and below some of those come numbers."""
    if len(upper) != len(lower) or any(map(NUMBER.fullmatch, lower)) or _holds_units(lower, upper):
        return False
    spans = [n + 1 for n, (left, top) in enumerate(pairwise(upper)) if left and top in ("", left) and lower[n + 1]]
    numeric = (row[n] for row in rows if len(row) == len(lower) for n in range(len(lower)) if len(lower[n]) > 1)
    return bool(spans) and any(map(NUMBER.fullmatch, numeric))


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """The lower name where no other column has it, and else both, as in `Visit 2 CRP`."""
    names, group, counts = [], "", Counter(lower)
    for top, name in zip_longest(upper, lower, fillvalue=""):
        group = top or group
        if not name or (top and UNIT.fullmatch(name)):
            names.append(top)
        else:
            names.append(name if counts[name] == 1 else f"{group} {name}")
    return names


def _holds_units(row: Sequence[str], names: Sequence[str]) -> bool:
    cells = [cell for cell, name in zip(row, names, strict=False) if cell not in ("", "-", name)]
    if not cells:
        return "-" in row and len(row) > 2
    return not any(map(NUMBER.fullmatch, cells)) and 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) > len(cells)
