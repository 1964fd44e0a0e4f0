"""What a name given by a user stands for, and how a file that cannot be read is reported."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
TIFF = (".tif", ".tiff")


class UnreadableError(OSError, ValueError):
    """An input that its format's library rejects."""


def world_file(path: Path) -> Path:
    """Where GDAL looks first for an image's place: map.pgw for map.png, map.tfw for map.tiff."""
    return path.with_suffix(f"{path.suffix[:2]}{path.suffix[-1:]}w".lower())


def expand(name: PathLike) -> list[Path]:
    """The file or folder of that name, or else the matches of it as a glob pattern."""
    path = Path(name).expanduser()
    if path.exists():
        return [path]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise FileNotFoundError(f"no such file: {name}")
    return matches


def is_zarr_store(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zgroup", ".zarray"))


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Name the file in whatever a format's library raises about it."""
    try:
        yield
    except (MemoryError, UnreadableError):
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise UnreadableError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error.__cause__ or error).split(". ")[0]
        raise UnreadableError(
            f"cannot read {path}, which is truncated, damaged or of another format ({cause})"
        ) from error
