"""The later kinds of finding that a fault in the data can mimic."""

DISTRIBUTION = ("unequal_variance", "non_normal")
SHAPE = ("influence", "curvature", "interaction")
EVERY_PATTERN = (
    *DISTRIBUTION,
    *SHAPE,
    "omitted_variable",
    "clustering",
    "shared_trend",
    "seasonality",
    "structural_break",
    "autocorrelation",
    "row_order",
    "overdispersion",
    "collinearity",
)
