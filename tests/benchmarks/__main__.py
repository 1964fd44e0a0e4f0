"""`python -m tests.benchmarks [TOPIC[:CASE] ...]` runs the `bench_CASE` functions of TOPIC.py."""

import sys
from importlib import import_module
from pathlib import Path

topics = sorted(path.stem for path in Path(__file__).parent.glob("*.py"))
topics = [topic for topic in topics if topic not in ("__main__", "harness")]

if __name__ == "__main__":
    for request in sys.argv[1:] or topics:
        topic, _, case = request.partition(":")
        for name, function in vars(import_module(f"{__package__}.{topic}")).items():
            if name.startswith(f"bench_{case}"):
                print(f"\n== {topic}:{name.removeprefix('bench_')}", flush=True)
                function()
