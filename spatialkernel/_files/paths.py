"""What a name given by a user stands for."""

import glob
import os
from pathlib import Path

PathLike = str | os.PathLike[str]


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
