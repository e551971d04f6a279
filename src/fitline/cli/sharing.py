"""Flags such as --seed, which may serve both a model and what is then asked of it."""

from typing import Any

from fitline.methods import METHODS


def shared_flag(flags: dict[str, Any], name: str) -> Any:
    """The flag's value. It stays among the model's flags only if the method has a use for it."""
    method = METHODS.get((flags["method"] or "ols").replace("-", "_"))
    return flags[name] if method and name in method.keywords else flags.pop(name)
