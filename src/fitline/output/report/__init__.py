"""Pages for a browser: the report, and the tables and look that a lesson's page shares with it."""

from fitline.output.report.page import Report, report_html

__all__ = ["Report", "report_html"]
