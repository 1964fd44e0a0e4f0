"""What every benchmark shares: timing, peak memory and one way to print a figure."""

import subprocess
import sys
import time


def best_time(function, repeats=3):
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def run_measured(code):
    """Run Python code in a fresh process; return its seconds and its peak memory in GB (Linux)."""
    peak = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code + peak], check=True, stdout=subprocess.PIPE, text=True
    )
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * 1024 / 1e9


def report(what, figure, target=""):
    print(f"{what:<72} {figure}" + (f"   [target: {target}]" if target else ""), flush=True)


def report_speed(what, ours, peer, theirs, target=""):
    report(what, f"{theirs / ours:.2f}× {peer} ({ours:.3g} s against {theirs:.3g} s)", target)
