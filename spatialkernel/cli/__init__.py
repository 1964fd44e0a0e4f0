"""The `spatialkernel` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

COMMANDS = {
    "demo": "smooth a simulated LIDAR curtain, and write the result and a picture",
    "rodeo": "smooth a curtain with a bandwidth chosen for each cell",
    "smooth": "Gaussian smoothing of a raster, image or cube",
    "intensity": "map the intensity of a point pattern",
    "mesh-smooth": "smooth values on a surface",
    "mesh-check": "report a surface's topology",
    "unfold": "unfold sphere sizes from chords, sections or an image",
    "density": "estimate the density of positive, right-censored values",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. A mistake gets one line on standard error and a non-zero exit."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="spatialkernel", description="Kernel smoothing with error bars.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # load only the one that runs
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.configure(command)
    options = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            module.run(options)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        _report("error", error)
        return 1
    except KeyboardInterrupt:
        _report("error", "interrupted")
        return 130
    return 0


def _report(kind: str, message: object) -> None:
    print(f"spatialkernel: {kind}: {' '.join(str(message).split())}", file=sys.stderr)
