"""Small pieces of plain English."""

import math
from collections.abc import Sequence
from difflib import get_close_matches


def suggestion(given: str, known: Sequence[str]) -> str:
    close = get_close_matches(given, known, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def decimals_for(*values: float) -> int:
    """Decimal places that show the largest of the values to four figures."""
    largest = max(map(abs, values))
    return max(0, 3 - math.floor(math.log10(largest))) if largest > 0 else 0
