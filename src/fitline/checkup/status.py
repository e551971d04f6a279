"""The fixed words that a check-up's plain data uses."""

# What a problem harms, and so what its check protects.
PREDICTIONS, COEFFICIENTS, UNCERTAINTY = "predictions", "coefficients", "uncertainty"

# The status of a check.
FOUND = "found"
PASSED = "passed"
TOO_FEW_ROWS = "too_few_rows"
NOT_APPLICABLE = "not_applicable"
UNTESTABLE = "untestable"
