"""How a fitted model shows itself, in a terminal or a notebook."""

from fitline.output.summary import summary_html, summary_text
from fitline.results.publishing.maketables import MakeTables
from fitline.text import for_terminal


class Shown(MakeTables):
    def summary(self, check: bool = True, *, full: bool = False) -> str:
        """The results as text. `check=False` leaves out the check-up.

        `full` lists every coefficient in the formula's order, with every column and measure.
        """
        return summary_text(self.to_dict(check), full)

    def __str__(self) -> str:
        return for_terminal(self.summary())

    def _repr_html_(self) -> str:
        return summary_html(self.to_dict())
