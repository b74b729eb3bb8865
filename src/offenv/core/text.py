"""Tables, paragraphs and lists for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence

Table = Sequence[Sequence[str]]

_WIDTH = 88


def interval_label(confidence: float) -> str:
    return f"{confidence * 100:.4g}% interval"


def aligned(table: Table, sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "   ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in table
    ]


def paragraph(sentences: str) -> str:
    return textwrap.fill(sentences, _WIDTH)


def bullets(sentences: Iterable[str]) -> list[str]:
    return [
        textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for text in sentences
    ]
