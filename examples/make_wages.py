"""Makes the synthetic wage workbook that ships with fitline. It needs XlsxWriter.

    python examples/make_wages.py

No row is a real person. The true mean wage is 2 + 1.5 education + 0.3 experience, and the spread
about it grows with education.
"""

from datetime import datetime
from pathlib import Path

import numpy as np
import xlsxwriter

WORKBOOK = Path(__file__).resolve().parents[1] / "src" / "fitline" / "examples" / "wages.xlsx"
ROWS, SEED = 400, 1


def wages() -> dict[str, np.ndarray]:
    generator = np.random.default_rng(SEED)
    education = 8 + generator.binomial(12, 0.45, ROWS)
    # Years at school are years not at work, so the two predictors are correlated.
    experience = generator.integers(26, 56, ROWS) - education - 6
    spread = 2.5 * np.exp(0.3 * (education - 13))
    wage = 2 + 1.5 * education + 0.3 * experience + spread * generator.standard_normal(ROWS)
    return {"education": education, "experience": experience, "wage": wage.round(2)}


def write(path: Path) -> None:
    with xlsxwriter.Workbook(path) as book:
        book.set_properties(
            {
                "title": "Synthetic wages",
                "comments": "Synthetic data from examples/make_wages.py. No row is a real person.",
                "created": datetime(2000, 1, 1),  # fixed, so that the file is the same each time
            }
        )
        sheet = book.add_worksheet("synthetic wages")
        sheet.set_column(0, 2, 12)
        for position, (name, values) in enumerate(wages().items()):
            sheet.write_column(0, position, [name, *values.tolist()])


if __name__ == "__main__":
    write(WORKBOOK)
