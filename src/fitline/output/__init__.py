"""Results to text, tables, figures and pages. No statistics are computed here."""
