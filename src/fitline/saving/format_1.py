"""Turns the content of a format-1 file, as release 0.1.0 wrote it, into that of format 2.

It works on plain data, and moves only the keys it knows. Any other key stays where it is, and so
the schema refuses it.
"""

import math
from typing import Any

Data = dict[str, Any]


def migrated(content: Data) -> Data:
    arrays: list[Data] = []
    kind, model = content["kind"], _with_positions(content["model"], arrays)
    if kind == "least_squares":
        _fit(model, arrays)
    elif kind == "grouped":
        _grouped(model)
    elif kind == "penalised":
        _penalised(model)
    elif kind == "sparse":
        _sparse(model)
    return {"kind": kind, "model": model, "arrays": arrays}


def _with_positions(value: Any, arrays: list[Data]) -> Any:
    """A copy in which each array has moved to the table."""
    if isinstance(value, list):
        return [_with_positions(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("shape"), list):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    return {key: _with_positions(item, arrays) for key, item in value.items()}


def _rename(part: Data, **new_keys: str) -> None:
    for old, new in new_keys.items():
        part[new] = part.pop(old)


def _lift(part: Data, key: str) -> None:
    """Moves what is under this key up one level."""
    part.update(part.pop(key))


def _notes(part: Data) -> None:
    part["notes"] = [{"topic": "method", "text": text} for text in part["notes"]]


def _request(request: Data) -> None:
    options = request["options"].items()
    request["options"] = {name: value for name, value in options if value is not None}


def _checkup(checkup: Data) -> None:
    for finding in checkup["findings"]:
        finding["keep_fit"] = finding["advice"] == "Keep these errors:"


def _levels(levels: Data) -> None:
    if levels["kind"] == "text":
        del levels["numbers"]


def _grouping(grouping: Data) -> None:
    _rename(grouping, names="columns", pairs="combinations")
    for levels in grouping["levels"] + grouping["combinations"]:
        _levels(levels)


def _design(design: Data) -> None:
    _rename(design, text="formula")
    _lift(design, "scope")
    design["lenient"] = True
    for levels in design["levels"].values():
        _levels(levels)


def _fit(model: Data, arrays: list[Data]) -> None:
    estimate = model["estimate"]
    _request(model["request"])
    estimate["estimator"] = _estimator(estimate, arrays)
    _design(estimate["design"])
    _notes(estimate)
    _rename(estimate["solution"], loadings="bread_factor", misfit="residual_combination")
    for effect in estimate["absorbed"]["effects"] if estimate["absorbed"] else ():
        _grouping(effect["grouping"])
    for covariance in filter(None, model["errors"].values()):
        _rename(covariance, blind="unidentified")
        covariance["notes"] = [
            {"topic": "standard_errors", "text": text} for text in covariance["notes"]
        ]
    _lift(model, "computed")
    _checkup(model["checkup"])
    _rename(model, row_statistics="measures", reach="training_range", spread="variance_function")
    _rename(model["training_range"], islands="components")
    _lift(model["variance_function"], "index")


def _estimator(estimate: Data, arrays: list[Data]) -> Data:
    """Format 1 tells the estimators apart only by which of these fields they fill."""
    title, figures = estimate.pop("title"), estimate.pop("figures")
    joint_factor, log_variance = estimate.pop("joint_factor"), estimate.pop("log_variance")
    if joint_factor:
        return {"name": "two_stage", "arrays": {"joint_factor": joint_factor}}
    if not log_variance:
        return {"name": "least_squares"}
    if "log_determinant" not in figures:
        return {
            "name": "feasible_weights",
            "numbers": {"parameters": figures["error_parameters"]},
            "arrays": {"log_variance": log_variance},
        }
    variance = math.exp(float(arrays[log_variance["array"]]["values"][0]))
    numbers = {"variance": variance, "log_determinant": figures["log_determinant"]}
    if "rho" not in figures:
        return {"name": "known_covariance", "numbers": numbers}
    ways = (way for way in ("iterated", "two-step") if way in title)
    return {
        "name": "autoregressive",
        "numbers": numbers | {"rho": figures["rho"]},
        "texts": {"rho_from": next(ways, "given")},
    }


def _grouped(model: Data) -> None:
    _request(model["request"])
    _lift(model, "overall")
    _rename(model, shared_design="design", results="groups", whole_sample="sample")
    _rename(model, shared_notes="notes", means="measures")
    _design(model["design"])
    _grouping(model["groups"]["grouping"])
    _notes(model)


def _penalised(model: Data) -> None:
    estimate = model["estimate"]
    _request(model["request"])
    _design(estimate["design"])
    _notes(estimate)
    _lift(estimate, "penalty")
    _rename(estimate, misfit="residual_combination", sizes="deviations")
    _lift(model, "computed")
    _checkup(model["checkup"])
    _lift(model, "measures")
    _rename(model, errors="measures", columns="ranges")


def _sparse(model: Data) -> None:
    _rename(model, values="coef", training="measures")
    model["n"], model["r2"] = model["measures"].pop("n"), model["measures"].pop("r2")
