"""fitline beside the fastest peers, on data in memory. Name some rows to run only those."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from cases import CASES, InR
from timing import allocated, best_time, header, milliseconds, row

from fitline.engine.threads import default_count
from fitline.numerics import tuning


def reading_time(data):
    """The time to sum every numeric column once on all cores: the floor for any fit."""
    columns = [series.to_numpy() for series in data if series.dtype.is_numeric()]
    with ThreadPoolExecutor(default_count()) as pool:
        return best_time(lambda: list(pool.map(np.add.reduce, columns)), budget=0.2)[0]


def measure(label, case):
    seconds, answer = best_time(case.ours)
    memory = allocated(case.ours)
    reads = "" if case.data is None else f"{seconds / reading_time(case.data):.1f}"
    timed = {
        name: peer.measure(3) if isinstance(peer, InR) else best_time(peer)
        for name, peer in case.peers.items()
        if peer
    }
    timed = {name: result for name, result in timed.items() if result}
    absent = ", ".join(name for name in case.peers if name not in timed)
    if not timed:
        row(
            label,
            case.name,
            milliseconds(seconds),
            f"skipped: needs {absent}",
            "",
            "",
            f"{memory:.0f}",
            reads,
        )
        return
    for name, (_, theirs) in timed.items():
        count = min(case.compared, len(theirs))
        np.testing.assert_allclose(
            answer[:count], theirs[:count], rtol=case.agreement, err_msg=f"{case.name}: {name}"
        )
    fastest = min(timed, key=lambda name: timed[name][0])
    ratio = timed[fastest][0] / seconds
    target = f"{case.target}×" + (" missed" if ratio < case.target else "")
    row(
        label,
        case.name,
        milliseconds(seconds),
        f"{fastest} {milliseconds(timed[fastest][0])}"
        + (f" (skipped: {absent})" if absent else ""),
        f"{ratio:.1f}×",
        target,
        f"{memory:.0f}",
        reads,
    )


if __name__ == "__main__":
    tuning.load()
    logging.disable(logging.INFO)  # one peer logs each of its fits
    header("#", "Work", "fitline, ms", "Fastest peer, ms", "Ratio", "Target", "Peak MB", "Reads")
    for label in sys.argv[1:] or CASES:
        measure(label, CASES[label]())
