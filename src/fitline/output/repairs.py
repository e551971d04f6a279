"""The log of a repair in words, from its plain data."""

from collections.abc import Iterator
from typing import Any

from fitline.display import html_text
from fitline.text import paragraph, printable
from fitline.wording import counted, figure, figures_apart

MOST_MOVES = 3
OPTIMISTIC = (
    "The model was chosen by looking at these data, so its p-values and intervals are optimistic."
)


def repair_text(log: dict[str, Any]) -> str:
    lines = [paragraph(f"Repair: {repair_opening(log)}")]
    for words, remedy in repair_items(log):
        lines += [paragraph(words, "- "), *([f"    {printable(remedy)}"] if remedy else [])]
    return "\n".join(lines)


def repair_html(log: dict[str, Any]) -> str:
    items = "".join(
        f"<li>{html_text(words)}"
        + (f"<pre><code>{html_text(remedy)}</code></pre>" if remedy else "")
        + "</li>"
        for words, remedy in repair_items(log)
    )
    opening = f"<p><strong>Repair:</strong> {html_text(repair_opening(log))}</p>"
    return f"{opening}<ul>{items}</ul>" if items else opening


def repair_opening(log: dict[str, Any]) -> str:
    if not log["steps"]:
        return "nothing was changed."
    words = f"{counted(len(log['steps']), 'step')}. {OPTIMISTIC}"
    if log["folds"]:
        words += f" Held-out error is the RMSE of `{log['units']}` on {log['folds']}."
    return words


def repair_items(log: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from fitline.checkup.checklist import heading_of  # loads every check

    for number, step in enumerate(log["steps"], 1):
        words = f"Step {number}, for {heading_of(step['kind']).lower()}. {_moves(step)}"
        if step["held_out_before"] is not None and step["held_out_after"] is not None:
            before, after = figure(step["held_out_before"]), figure(step["held_out_after"])
            words += f" Held-out error went from {before} to {after}."
        yield words, step["remedy"]
    for reason in log["left"]:
        yield f"Left alone. {reason}", ""


def _moves(step: dict[str, Any]) -> str:
    """The coefficients that changed most in proportion, and any that are new."""
    before, after = step["coef_before"], step["coef_after"]
    if before == after:
        return "The coefficients did not move."
    slopes = [term for term in after if term != "Intercept"] or list(after)

    def change(term: str) -> float:
        old, new = before.get(term, 0), after[term]
        return abs(new - old) / (abs(new) + abs(old) or 1)

    moves = []
    for term in sorted(slopes, key=change, reverse=True)[:MOST_MOVES]:
        if term not in before:
            moves.append(f"`{term}` is new, at {figure(after[term])}")
        elif before[term] != after[term]:
            old, new = figures_apart(before[term], after[term])
            moves.append(f"`{term}` went from {old} to {new}")
    scale = "The coefficients are now on another scale" if step["rescaled"] else "Coefficients"
    return f"{scale}: {'; '.join(moves)}." if moves else "The slopes did not move."
