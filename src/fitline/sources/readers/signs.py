"""What the wording of a cell suggests about its row: an observation, units or a note."""

import re
from collections.abc import Sequence

from fitline.sources.values.cells import Form, read_cell

Row = Sequence[str]

# What people type where a measurement failed or is inexact.
_STAND_IN = re.compile(
    r"[<>≤≥~]?=? ?[-+]?\.?(?!1/[a-z]|10\^|1,?000s)\d\S*( \S+)?|n[./]?[dar]\.?|tb[acd]|b?[dl]l|<.*"
    r"|(no|not|did not|below|above) .*|.*\b(missing|unknown|lost|error|failed|refused|absent)",
    re.I,
)
_UNIT = re.compile(
    r"[(\[{].*[)\]}]|.{4,}\?|\S{1,8}/\S{1,8}|(.*[ (])?("
    r"[%‰°$€£¥].{0,3}|[kMGcdmµμunp]?(m|g|s|l|L|V|A|W|Wh|J|N|Pa|Hz|mol|M|bar|Ω|B)(\^?-?[123²³])?"
    r"|[CFKht]|ppm|ppb|psi|rpm|mp[gh]|hp|dB|mmHg|hPa|k?cal|ha|in|ft|mi|lbs?|oz|USD|EUR|GBP|JPY|UTC"
    r"|(?i:deg ?[cf]?|(sec|second|min|minute|hr|hour|day|week|month|yr|year|degree|unit|count"
    r"|dollar|euro|percent|meter|metre|gram|kilogram|tonne|volt|thousand|million"
    r"|celsius|fahrenheit|kelvin|ohm|watt|litre|liter|mile|pound|inche|feet)s?|degrees?_\w+)"
    r")\)?"
)
_NOTE = re.compile(
    r"(\w+ )?(sources?|notes?|footnotes?|quelle|fuente|fonte) ?:|©|copyright\b|[*†‡¹²³]+ ?\w+ \w"
    r"|\(?\d+ (rows?|records?)\b|(table|page) \d",
    re.I,
)
_AVERAGE = re.compile(r"(mean|average|median):?", re.I)
_RULER = re.compile(r"[-=_+:` ]{3,}")
_WIDTH_AND_TYPE = re.compile(r"\d+[sdn]")  # as under the header of an RDB file
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell.
COMMENT = r"#(?!N/A|[A-Z/0_]+[!?])"
_COMMENT = re.compile(COMMENT)
SENTENCE_WORDS = 3


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def is_measurement(cell: str) -> bool:
    """Whether a cell is a number, a date, or true or false."""
    return read_cell(cell).form not in (Form.WORD, Form.MISSING, Form.NONE)


def is_wording(cell: str) -> bool:
    """Whether a cell holds words, and not ones that stand in for a measurement."""
    has_words = read_cell(cell).form is Form.WORD and cell.strip(" -–—?*")
    return bool(has_words) and not _STAND_IN.fullmatch(cell.strip())


def is_sentence(cell: str) -> bool:
    return len(cell.split()) >= SENTENCE_WORDS and is_wording(cell)


def is_unit_or_question(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell.strip())) and is_wording(cell)


def opens_a_note(text: str) -> bool:
    return bool(_NOTE.match(text))


def names_an_average(cell: str) -> bool:
    return bool(_AVERAGE.fullmatch(cell))


def is_comment(text: str) -> bool:
    return bool(_COMMENT.match(text.lstrip()))


def is_ruler(row: Row) -> bool:
    cells = filled(row)
    return bool(cells) and all(map(_RULER.fullmatch, cells))


def are_column_formats(row: Row) -> bool:
    return len({cell[-1:] for cell in row}) > 1 and all(map(_WIDTH_AND_TYPE.fullmatch, row))


def are_years(cells: Row) -> bool:
    """Whether cells are a rising run of years, as the names of columns often are."""
    are_all = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    return len(cells) > 1 and are_all and list(cells) == sorted(set(cells))


def measured_columns(rows: Sequence[Row], width: int) -> list[int]:
    """The columns in which measurements are at least as common as words."""
    measured = []
    for at in range(width):
        cells = [row[at] for row in rows if at < len(row)]
        count = sum(map(is_measurement, cells))
        if count and (2 * count >= len(cells) or count >= sum(map(is_wording, cells))):
            measured.append(at)
    return measured
