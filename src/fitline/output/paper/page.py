"""A table of models in HTML, styled as a journal prints one."""

from collections.abc import Sequence

from fitline.display import PADDING_STYLE, html_text, padded_cell, prose_html
from fitline.output.paper.layout import Section, TableCell, numbers_by_column
from fitline.text import Padding

# Every rule names the class, so that the table leaves a notebook or a page around it alone.
_STYLE = """
.fitline-models { border-collapse: collapse; font: 1rem/1.3 "Times New Roman", Times, serif; }
.fitline-models th, .fitline-models td {
  padding: 0.15em 0.7em; text-align: center; font-weight: normal; white-space: nowrap; }
.fitline-models th[scope=row] { text-align: left; }
.fitline-models thead { border-top: 2px solid; }
.fitline-models tbody { border-top: 1px solid; }
.fitline-models tbody tr { background: none; }
.fitline-models tfoot { border-top: 2px solid; font-size: 0.85em; }
.fitline-models tfoot td { max-width: 0; padding-top: 0.5em; text-align: left; white-space: normal;
  overflow-wrap: anywhere; }
"""


def html_table(sections: Sequence[Section], notes: Sequence[str]) -> str:
    head, *bodies = sections
    paddings = list(map(Padding, numbers_by_column(sections)))[1:]

    def body_row(label: TableCell, *cells: TableCell) -> str:
        values = (
            padded_cell(cell.text, padding)
            if cell.is_number
            else f"<td>{html_text(cell.text)}</td>"
            for cell, padding in zip(cells, paddings, strict=True)
        )
        return f'<tr><th scope="row">{html_text(label.text)}</th>{"".join(values)}</tr>\n'

    def head_row(*cells: TableCell) -> str:
        headings = "".join(f'<th scope="col">{html_text(cell.text)}</th>' for cell in cells)
        return f"<tr>{headings}</tr>\n"

    footer = "<br>".join(map(prose_html, notes))
    return "\n".join(
        [
            f"<style>{_STYLE}{PADDING_STYLE}</style>",
            '<table class="fitline-models">',
            f"<thead>{''.join(head_row(*row) for row in head)}</thead>",
            *(f"<tbody>{''.join(body_row(*row) for row in body)}</tbody>" for body in bodies),
            f'<tfoot><tr><td colspan="{len(paddings) + 1}">{footer}</td></tr></tfoot>',
            "</table>",
        ]
    )


def html_page(table: str) -> str:
    return "\n".join(
        [
            "<!DOCTYPE html>",
            '<html lang="en">',
            '<head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            "<title>Models compared</title></head>",
            f"<body>\n{table}\n</body>",
            "</html>",
        ]
    )
