"""Outputs that appear whole or not at all, and never replace an input."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import locket

from .paths import IMAGES, TIFF, PathLike, expand, is_zarr_store, world_file

# A writer that can resume lists its finished blocks in this folder, beside the staged output.
JOURNAL = ".done"
_SIDECARS = (".ovr", ".aux.xml", ".msk", ".ovr.aux.xml", ".msk.ovr", ".vat.dbf", ".vat.cpg")


@contextmanager
def staged(
    *targets: PathLike | None,
    inputs: Iterable[PathLike | None] = (),
    overwrite: bool = False,
    settings: object = None,
) -> Iterator[list[Any]]:
    """Check the targets, then yield for each a path to write to (None for None).

    A staged path has its target's name, inside the hidden folder `.NAME.partial`. Files and Zarr
    folders move into place when the block ends without an error. Do all the work inside the
    block, so that a bad target is refused first. `inputs` may hold glob patterns.

    With `settings`, an unfinished Zarr store is kept, and a later run with the same settings and
    unchanged inputs carries on from it.
    """
    sources = [path for name in inputs if name is not None for path in expand(name)]
    wanted = [Path(target).expanduser() for target in targets if target is not None]
    for target in wanted:
        _check(target, sources, overwrite)
    finals = [target.resolve() for target in wanted]
    versions = {source: _version(source) for source in sources}
    for k, final in enumerate(finals):
        if any(_overlap(final, other) for other in finals[:k]):
            raise ValueError(f"two outputs would be written to {wanted[k]}; give each its own name")
    with ExitStack() as stack:
        paths = [stack.enter_context(_stage(final, sources, settings)) for final in finals]
        remaining = iter(paths)
        try:
            yield [None if target is None else next(remaining) for target in targets]
        except (OSError, ValueError):  # which a file that is being rewritten also causes
            _check_unchanged(versions)
            raise
        _check_unchanged(versions)
        for target in wanted:  # a long job gives others time to take the name
            _check(target, sources, overwrite)
        _publish(paths, finals)
        for path, final in zip(paths, finals, strict=True):
            _replace_sidecars(path, final, sources)


class ChangedError(OSError):
    """An input that changed during the run."""


def _version(source: Path) -> list[tuple[int, int, int]] | None:
    try:
        return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, _files(source))]
    except FileNotFoundError:
        return None


def _files(source: Path) -> list[Path]:
    return sorted(source.rglob("*")) if source.is_dir() else [source]


def _check_unchanged(versions: dict[Path, Any]) -> None:
    for source, version in versions.items():
        if not source.is_fifo() and _version(source) != version:
            raise ChangedError(f"the input {source} changed during the run; run it again")


def _replace_sidecars(path: Path, final: Path, sources: list[Path]) -> None:
    """GDAL would take an earlier file's overviews, statistics, mask and place for the new one's."""
    names = [final.name + suffix for suffix in _SIDECARS]
    world = [world_file(final).name] if final.suffix.lower() in TIFF + IMAGES else []
    for name in names + world:
        new, old = path.with_name(name), final.with_name(name)
        if old.is_file() and not any(_same(old, source) for source in sources):
            old.unlink()
        if new.exists():
            new.replace(old)


def _check(target: Path, sources: list[Path], overwrite: bool) -> None:
    final = target.resolve()
    for source in sources:
        if _overlap(final, source.resolve()):
            relation = "is" if _same(final, source) else "holds or lies inside"
            raise ValueError(f"output {target} {relation} the input {source}; choose another name")
    if not final.parent.is_dir():
        raise FileNotFoundError(f"the folder of output {target} does not exist; create it first")
    if not os.access(final.parent, os.W_OK):
        raise PermissionError(f"the folder of output {target} is not writable; choose another")
    if final.exists() and not (final.is_file() or is_zarr_store(final)):
        kind = "a folder that is not a Zarr store" if final.is_dir() else "not a regular file"
        raise FileExistsError(f"output {target} is {kind}; choose another name")
    if (final.exists() or target.is_symlink()) and not overwrite:
        raise FileExistsError(f"output {target} exists; pass --overwrite to replace it")


def _same(a: Path, b: Path) -> bool:
    return a == b or (a.exists() and b.exists() and a.samefile(b))


def _overlap(a: Path, b: Path) -> bool:
    return any(_same(a, p) for p in (b, *b.parents)) or any(_same(b, p) for p in a.parents)


@contextmanager
def _stage(final: Path, sources: list[Path], settings: object) -> Iterator[Path]:
    folder = final.with_name(f".{final.name}.partial")
    folder.mkdir(exist_ok=True)
    lock = locket.lock_file(str(folder / "lock"), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise FileExistsError(f"another run is writing {final}; wait for it to end") from None
    resumable = settings is not None and final.suffix.lower() == ".zarr"
    work = folder / (_fingerprint(sources, settings) if resumable else "new")
    path = work / final.name
    keep = False
    try:
        for stale in folder.iterdir():
            if stale.is_dir() and not (resumable and stale == work):
                shutil.rmtree(stale)
        work.mkdir(exist_ok=True)
        yield path
    except BaseException as error:
        is_current = not isinstance(error, ChangedError)
        keep = resumable and is_current and path.exists() and any((work / JOURNAL).glob("*"))
        if keep:
            error.add_note(f"the same command resumes from {folder}")
        raise
    finally:
        lock.release()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _fingerprint(sources: list[Path], settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for source in sources:
        for file in _files(source):
            status = file.stat()
            facts = file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
            digest.update(repr(facts).encode())
    return digest.hexdigest()[:16]


def _publish(paths: list[Path], finals: list[Path]) -> None:
    """Move everything into place, or put everything back."""
    with ExitStack() as undo:
        for path, final in zip(paths, finals, strict=True):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            elif not path.exists():
                raise FileNotFoundError(f"nothing was written for {final}")
        for path, final in zip(paths, finals, strict=True):
            # One rename replaces a file; a folder, or a file that may have to return, steps aside.
            if final.exists() and (final.is_dir() or path.is_dir() or path != paths[-1]):
                old = final.rename(path.with_name(".replaced"))
                undo.callback(old.rename, final)
            path.replace(final)
            undo.callback(final.rename, path)
        undo.pop_all()
