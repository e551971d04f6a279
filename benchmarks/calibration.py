"""How often the check-up raises a false alarm, and how often it names a planted fault.

    python benchmarks/calibration.py [--runs 400] [--seed 0] [clean] [faults] [large]

All the data are synthetic and seeded. It prints the Markdown tables of docs/checkup.md.
"""

import argparse
from collections import Counter

import numpy as np

import fitline as fl

FEATURES = ("skewed", "factor", "interactions", "weights", "time", "unused columns")
DESIGNS = ("normal", *FEATURES, "all of these")
SHAPES = [(20, 1), (20, 3), (20, 10), (30, 20), (50, 5), (200, 3), (200, 20), (2000, 5)]

# Each planted fault, and the kind of finding that names it.
DATA_FAULTS = {
    "-999 for missing": "missing_code",
    "gaps in a third": "dropped_rows",
    "ids as a factor": "overfitting",
    "yes or no": "response_type",
    "counts": "response_type",
    "Simpson's paradox": "omitted_variable",
    "undeclared units": "clustering",
    "an invalid instrument": "invalid_instruments",
}
FAULTS = {
    "curve": "curvature",
    "product": "interaction",
    "spread": "unequal_variance",
    "AR(1)": "autocorrelation",
    "AR(1), with no time": "row_order",
    "two trends": "shared_trend",
    "season": "seasonality",
    "step": "structural_break",
    "group effects": "clustering",
    "exponential errors": "non_normal",
    "correlation 0.98": "collinearity",
    "bad far row": "influence",
    "masking pair": "influence",
}


def clean(rng, rows, predictors, design="normal"):
    """The formula, data and options of a model whose assumptions all hold."""
    has = {name: design in (name, "all of these") for name in DESIGNS}
    x = rng.normal(size=(predictors, rows))
    x = np.exp(x) if has["skewed"] else x
    data = {f"x{j + 1}": column for j, column in enumerate(x)}
    terms, mean, options = list(data), 1 + rng.normal(size=predictors) @ x, {}
    if has["factor"] or has["interactions"]:
        level = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
        data["g"], mean = np.array(["a", "b", "c"])[level], mean + level
        terms.append("g")
    if has["interactions"]:
        terms += ["x1:g", "x1:x2"][:predictors]
        mean = mean + 0.5 * x[0] * (level == 1) + (0.5 * x[0] * x[1] if predictors > 1 else 0)
    errors = rng.normal(size=rows)
    if has["weights"]:
        data["w"], options["weights"] = rng.lognormal(size=rows), "w"
        errors /= np.sqrt(data["w"])
    if has["time"]:
        data["t"], options["time"] = np.arange(rows), "t"
    if has["unused columns"]:
        data["note"], data["site"] = rng.normal(size=rows), rng.integers(10, size=rows)
    return f"y ~ {' + '.join(terms)}", data | {"y": mean + errors}, options


def autoregressive(errors, rho):
    """The stationary AR(1) series that these errors drive. Longer lags have no weight left."""
    return np.convolve(errors, rho ** np.arange(80))[: len(errors)]


def with_bad_data(rng, fault, x, slopes, errors, at):
    """A model whose fault lies in its columns, or in those that it leaves out."""
    rows, y = len(errors), 1 + slopes @ x + errors
    data = {f"x{j + 1}": column for j, column in enumerate(x)}
    formula, group = f"y ~ {' + '.join(data)}", rng.integers(20, size=rows)
    if fault == "-999 for missing":
        x[at, rng.choice(rows, 8, replace=False)] = -999
    elif fault == "gaps in a third":
        x[at, rng.choice(rows, rows // 3, replace=False)] = np.nan
    elif fault == "ids as a factor":
        data["id"], formula = rng.integers(2 * rows, size=rows), f"{formula} + C(id)"
    elif fault == "yes or no":
        y = (x[at] + rng.logistic(size=rows) > 0).astype(float)
    elif fault == "counts":
        y = rng.poisson(np.exp(0.5 + 0.6 * x[at]))
    elif fault == "Simpson's paradox":
        y += 6 * (group % 3) - (1 + slopes[at]) * x[at]
        x[at] += 2 * (group % 3)
        data["kind"] = np.array(["a", "b", "c"])[group % 3]
    elif fault == "undeclared units":
        data["firm"], y = group, y + 1.2 * rng.normal(size=20)[group]
    else:
        data["z1"], data["z2"], noise = rng.normal(size=(3, rows))
        data["price"] = data["z1"] + data["z2"] + noise + 0.5 * errors
        y, formula = y + data["price"] + 0.8 * data["z2"], f"{formula} | price ~ z1 + z2"
    return formula, data | {"y": y}, {}


def planted(rng, fault, predictors, rows=200):
    """A model with one fault, on a predictor chosen at random, and with slopes of any strength."""
    x, errors = rng.normal(size=(predictors, rows)), rng.normal(size=rows)
    at, extra, options = rng.integers(predictors), {}, {}
    slopes = rng.choice([0.2, 1, 3]) * rng.normal(size=predictors)
    if fault in DATA_FAULTS:
        return with_bad_data(rng, fault, x, slopes, errors, at)
    if fault == "curve":
        errors += 0.7 * (x[at] ** 2 - 1)
    elif fault == "product":
        errors += 0.6 * x[at] * x[at - 1]
    elif fault == "spread":
        errors *= np.exp(0.55 * x[at])
    elif fault == "AR(1), with no time":
        errors = autoregressive(errors, 0.6)
    elif fault in ("AR(1)", "two trends", "season", "step"):
        extra["t"], options = np.arange(rows), {"time": "t"}
        t = extra["t"]
        if fault == "AR(1)":
            errors = autoregressive(errors, 0.6)
        elif fault == "two trends":
            x[at], slopes[at] = x[at] + 6 * t / rows, 0
            errors += 6 * t / rows
        elif fault == "season":
            errors += 1.2 * np.sin(2 * np.pi * t / 12)
        else:
            errors += 1.5 * (t >= rng.uniform(0.25, 0.75) * rows)
    elif fault == "group effects":
        extra["group"] = np.arange(rows) // 10
        errors += 0.7 * rng.normal(size=rows // 10)[extra["group"]]
        options = {"cluster": "group", "se": "HC3"}
    elif fault == "exponential errors":
        errors = rng.exponential(size=rows) - 1
    elif fault == "correlation 0.98":
        x[at] = 0.98 * x[at - 1] + np.sqrt(1 - 0.98**2) * x[at]
    else:
        bad = rng.choice(rows, 1 if fault == "bad far row" else 2, replace=False)
        x[:, bad] = x[:, bad[:1]]
        x[at, bad] = rng.uniform(6, 15) + 0.1 * rng.normal(size=len(bad))
        errors[bad] += rng.choice([-1, 1]) * rng.uniform(8, 20)
    data = {f"x{j + 1}": column for j, column in enumerate(x)}
    return f"y ~ {' + '.join(data)}", data | extra | {"y": 1 + slopes @ x + errors}, options


def trivial(rng, fault, rows):
    """A fault that many rows make significant, and that is too small to matter."""
    formula, data, options = clean(rng, rows, 3)
    errors = rng.normal(size=rows)
    errors = errors + 0.02 * data["x1"] ** 2 if fault == "curve" else autoregressive(errors, 0.02)
    return formula, data | {"y": data["x1"] + data["x2"] + errors}, options


def kinds_found(formula, data, options):
    return {finding.kind for finding in fl.ols(formula, data, **options).check().findings}


def outcomes(runs, seed, make, *arguments):
    rng = np.random.default_rng([seed, *repr(arguments).encode()])
    return [kinds_found(*make(rng, *arguments)) for _ in range(runs)]


def share(flags):
    return f"{np.mean(flags):.1%}"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def false_alarms(runs, seed):
    rows, kinds = [], Counter()
    for n, predictors in SHAPES:
        found = [outcomes(runs, seed, clean, n, predictors, design) for design in DESIGNS]
        kinds.update(kind for cell in found for run in cell for kind in run)
        rows.append([f"{n:,}", str(predictors), *(share(list(map(bool, c))) for c in found)])
    print_table(["Rows", "Predictors", *DESIGNS], rows)
    total = runs * len(SHAPES) * len(DESIGNS)
    print("By kind:", ", ".join(f"{k} {count / total:.2%}" for k, count in kinds.most_common()))
    print()


def detections(runs, seed):
    rows = []
    for fault, kind in (DATA_FAULTS | FAULTS).items():
        rows.append([fault, f"`{kind}`"])
        for predictors in (1, 3, 5):
            if kind in ("collinearity", "interaction") and predictors == 1:
                rows[-1].append("")
                continue
            found = outcomes(runs, seed, planted, fault, predictors)
            right, extra = [kind in run for run in found], [bool(run - {kind}) for run in found]
            rows[-1].append(f"{share(right)} ({share(extra)})")
    print_table(["Fault", "Kind", "1 predictor", "3 predictors", "5 predictors"], rows)


def many_rows(runs, seed):
    rows = []
    for n, count in ((50_000, max(runs // 10, 1)), (1_000_000, max(runs // 50, 1))):
        cases = {f"clean, {d}": (clean, n, 5, d) for d in ("normal", "all of these")}
        cases |= {f"trivial {fault}": (trivial, fault, n) for fault in ("curve", "AR(1)")}
        for name, arguments in cases.items():
            alarms = sum(map(bool, outcomes(count, seed, *arguments)))
            rows.append([f"{n:,}", name, f"{alarms} of {count}"])
    print_table(["Rows", "Data", "Runs with a finding"], rows)


if __name__ == "__main__":
    parts = {"clean": false_alarms, "faults": detections, "large": many_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("parts", nargs="*", default=list(parts))
    asked = parser.parse_args()
    for part in asked.parts:
        parts[part](asked.runs, asked.seed)
