"""The `spatialkernel` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import ctypes
import platform
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from .. import __version__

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
_M_ARENA_MAX = -8


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. A mistake gets one line on standard error and a non-zero exit."""
    try:
        with warnings.catch_warnings(), _termination_interrupts():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            _run(list(sys.argv[1:] if argv is None else argv))
    except (ValueError, TypeError, OSError) as error:
        _report("error", _cause(error), error)
        return 1
    except MemoryError as error:
        _report("error", f"out of memory. {error}", error)
        return 1
    except KeyboardInterrupt as error:
        _report("error", "interrupted", error)
        return 128 + (error.args[0] if error.args else signal.SIGINT)
    return 0


def _run(argv: list[str]) -> None:
    parser = _Parser(prog="spatialkernel", description="Kernel smoothing with error bars.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # load only the one that runs
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.configure(command)
    options = parser.parse_args(argv)
    _share_one_heap()
    module.run(options)


def _share_one_heap() -> None:
    """glibc gives each thread a heap that keeps its own freed blocks, so a long job would swell."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def _termination_interrupts() -> Iterator[None]:
    """SIGTERM, which batch systems send at the time limit, cleans up as Ctrl-C does."""

    def interrupt(number: int, _: object) -> NoReturn:
        raise KeyboardInterrupt(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _report(kind: str, message: object, error: BaseException | None = None) -> None:
    line = "; ".join([str(message), *getattr(error, "__notes__", [])])
    print(f"spatialkernel: {kind}: {' '.join(line.split())}", file=sys.stderr)
