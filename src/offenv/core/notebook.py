"""Results as a notebook shows them. Colours are translucent, to suit a light or a dark theme."""

from collections.abc import Iterable
from html import escape

from offenv.core import text


def fragment(parts: Iterable[str]) -> str:
    # The classes keep MathJax away from a name with dollar signs in it.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def table_html(table: text.Table, sides: str, header: bool = True) -> str:
    def line(row: Iterable[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if side == "<" else "right"}">{escape(cell)}</{tag}>'
            for cell, side in zip(row, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    lines = (line(row, "th" if header and not index else "td") for index, row in enumerate(table))
    return f"<table>{''.join(lines)}</table>"


def paragraph_html(sentences: str) -> str:
    return f"<p>{escape(sentences)}</p>"


def list_html(sentences: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(sentence)}</li>' for sentence in sentences)}</ul>"
