"""Timing, memory and Markdown tables for the benchmarks."""

import json
import subprocess
import sys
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


# A child's peak memory starts from its parent's size, so a small process must launch it.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds = time.perf_counter() - start
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, output]))
"""


def run_process(command, repeats=3):
    """The best wall time of a command, its peak memory in MB (on Linux), and its output."""
    launch = [sys.executable, "-c", LAUNCHER, *command]
    return min(json.loads(subprocess.check_output(launch)) for _ in range(repeats))


def milliseconds(seconds):
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f}"


def header(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
