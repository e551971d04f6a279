"""Timing, memory and Markdown tables for the benchmarks."""

import os
import subprocess
import time
import tracemalloc


def best_time(call, budget=1.5, fewest=2):
    """The best time of a warm call, over as many runs as fit the budget, and its result."""
    result, times = call(), []
    while len(times) < fewest or (sum(times) < budget and len(times) < 2000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), result


def allocated(call):
    """The peak of Python's and NumPy's allocations during a call, in MB."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run_process(command, repeats=3):
    """The best wall time of a command, its peak resident memory in MB, and its output."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024, output))
    return min(runs)


def milliseconds(seconds):
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f}"


def header(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
