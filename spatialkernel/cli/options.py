"""Options that several commands share.

A command that writes arrays reads like this::

    def configure(parser):
        ...
        add_overwrite(parser)
        add_scheduler(parser)

    def run(options):
        with outputs(options, options.output, options.plot, inputs=[options.input]) as (out, png):
            check_format(out)
            with scheduler(options):
                write_array(smooth(open_array(options.input, options.variable)), out)
            if png:
                plot(read_result(out)).savefig(png)
"""

import argparse
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import dask
from dask import threaded

from .. import __version__
from .._core.chunks import limits
from .._io.atomic import staged
from .._io.paths import PathLike

_CONNECT_SECONDS = 10
# A run may resume with other values of these, since they do not change what is written.
_NOT_SETTINGS = ("overwrite", "scheduler", "memory", "threads")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")


def outputs(
    options: argparse.Namespace, *targets: PathLike | None, inputs: Iterable[PathLike | None] = ()
) -> AbstractContextManager[list[Any]]:
    """`staged` for a command: obeys `--overwrite`, and lets a Zarr output resume."""
    settings = {k: v for k, v in vars(options).items() if k not in _NOT_SETTINGS}
    settings["chunk_cells"] = limits.chunk_cells()
    return staged(
        *targets, inputs=inputs, overwrite=options.overwrite, settings=(__version__, settings)
    )


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    """Where a streaming command computes, and with how much: see `limited` and `scheduler`."""
    parser.add_argument(
        "--memory",
        metavar="SIZE",
        help="the most memory to use, such as 4GB (default: half of what this process may use)",
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help="the most threads to use (default: all cores)"
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="compute on the dask cluster at this address (default: this machine's cores)",
    )


@contextmanager
def limited(options: argparse.Namespace) -> Iterator[None]:
    """Keep to `--memory` and `--threads`. Every command runs within this."""
    chosen = {name: getattr(options, name, None) for name in ("threads", "memory")}
    with limits.set_limits(**chosen), limits.set_limits(threads=limits.affordable_threads()):
        yield


@contextmanager
def scheduler(options: argparse.Namespace) -> Iterator[None]:
    """Within the block, dask computes on the cluster that `--scheduler` names, if any."""
    if options.scheduler is None:
        # Left to choose, dask would import `distributed` to look for a client.
        with dask.config.set(scheduler=dask.config.get("scheduler", None) or threaded.get):
            yield
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError("--scheduler needs: pip install 'spatialkernel[distributed]'") from None
    try:
        client = Client(options.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler {options.scheduler}: no scheduler there ({error})") from None
    with client, client.as_current(), dask.config.set(scheduler="dask.distributed"):
        if not client.nthreads():
            warnings.warn(f"{options.scheduler} has no workers yet; waiting for one", stacklevel=1)
        try:
            yield
        except KilledWorker:
            raise OSError("workers keep dying on one block; give each thread more memory") from None
        except CancelledError:
            raise OSError(f"lost the scheduler at {options.scheduler}") from None


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """`--sheet` and `--decimal`, to pass on to `read_table`, whose messages name them."""
    parser.add_argument("--sheet", help="the sheet of an Excel file")
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="decimal mark, where it is ambiguous"
    )


def picture(name: str) -> Path:
    """An argparse type: the name of a file that matplotlib can write."""
    if Path(name).suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg"):
        raise argparse.ArgumentTypeError(f"{name} must end in .png, .pdf, .svg or .jpg")
    return Path(name)


def add_width(parser: argparse._ActionsContainer, flag: str, help: str, **extra: Any) -> None:
    """An option that takes `30`, `5min`, a word such as `cv`, or `time=5min range=60`.

    Its value is a float, a string, a dictionary of those by dimension, or None.
    """
    parser.add_argument(flag, nargs="+", action=_Widths, metavar="[DIM=]WIDTH", help=help, **extra)


def parse_widths(words: Sequence[str]) -> float | str | dict[str, float | str]:
    text = re.sub(r"\s*=\s*", "=", " ".join(words)).strip()
    if "=" not in text and len(words) == 1:
        return number_or_text(text)
    pairs = [part.partition("=") for part in re.split(r"[\s,]+(?=[^\s,=]+=)", text)]
    widths = {dim: number_or_text(value) for dim, _, value in pairs if dim and value}
    if len(widths) < len(pairs):
        raise ValueError(
            f"{text!r} is neither one width (30, 5min) nor one for each dimension "
            "(time=5min range=60)"
        )
    return widths


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


class _Widths(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        try:
            widths = parse_widths(values)
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error)) from None
        both = isinstance(earlier, dict) and isinstance(widths, dict)
        setattr(namespace, self.dest, earlier | widths if both else widths)
