"""The `spatialkernel` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import atexit
import ctypes
import gc
import io
import platform
import shlex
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
    "lidar": "clouds, boundary layer and aerosol from a LIDAR's files",
    "smooth": "Gaussian smoothing of a raster, image or cube",
    "intensity": "map the intensity of a point pattern",
    "mesh-smooth": "smooth values on a surface",
    "mesh-fwhm": "measure how smooth a run or a map on a surface is",
    "mesh-check": "report a surface's topology and defects",
    "unfold": "unfold particle or grain sizes from chords, sections or an image",
    "density": "estimate the density of positive, right-censored values",
}
# glibc's mallopt: one heap for all threads; arrays of 16 MB bypass it; it keeps 64 MB in hand.
_M_ARENA_MAX, _M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD = -8, -3, -1
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 2**24, _M_TRIM_THRESHOLD: 2**26}
_YOUNG_COLLECTIONS = 100  # before a full one: more than the libraries take to load


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. A mistake gets one line on standard error and a non-zero exit."""
    if argv is None:  # searching the libraries' objects for cycles takes 0.3 s, and again at exit
        gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS)
        atexit.register(gc.freeze)
    with _interruptible(restore=argv is not None) as signals, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("warning", message)
        try:
            _run(list(sys.argv[1:] if argv is None else argv))
        except (KeyboardInterrupt, Exception) as error:
            # A library that is interrupted may raise an error of its own instead.
            if signals or isinstance(error, KeyboardInterrupt):
                _report("error", "interrupted", error)
                return 128 + (signals[0] if signals else signal.SIGINT)
            if not isinstance(error, ValueError | TypeError | OSError | MemoryError):
                raise
            _report("error", _cause(error), error)
            return 1
    return 0


def _run(argv: list[str]) -> None:
    for stream in sys.stdout, sys.stderr:  # Windows redirects in a code page that lacks σ and ²
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="spatialkernel", description="Kernel smoothing with error bars.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # load only the one that runs
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.configure(command)
    options = parser.parse_args(argv)
    from .. import accessors  # noqa: F401  (the package leaves this import to the command)
    from .files.origin import COMMAND_LINE
    from .options import limited

    COMMAND_LINE.set(shlex.join(argv))
    _return_freed_memory()
    with limited(options):
        module.run(options)


def _return_freed_memory() -> None:
    """By default glibc keeps freed arrays in a heap for each thread, so a long job would swell."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(setting, value)


@contextmanager
def _interruptible(restore: bool) -> Iterator[list[int]]:
    """Yields the signals received. SIGTERM, a batch system's time limit, acts as Ctrl-C does.

    Cleaning up is never interrupted, since it would close files that threads still write to.
    Nor is the end of the process, unless the caller's handlers are restored.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        handling = sys.exception()
        while handling is not None and not isinstance(handling, KeyboardInterrupt):
            handling = handling.__context__
        if handling is None:
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    previous = {
        n: signal.signal(n, interrupt) for n in numbers if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler if restore else signal.SIG_IGN)


def _cause(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _report(kind: str, message: object, error: BaseException | None = None) -> None:
    line = "; ".join([str(message), *getattr(error, "__notes__", [])])
    print(f"spatialkernel: {kind}: {' '.join(line.split())}", file=sys.stderr)
