"""Writing results so that they appear whole or not at all, and replace nothing unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import StereoError


def write_whole(path: Path, content: bytes) -> None:
    """Replaces the file in one step, also across a power loss."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def refuse_to_replace(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise StereoError(f"{path} exists; choose another --out, or pass --overwrite")


@contextmanager
def staged_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a scratch folder whose files move into `out` if the block ends well. Other files there stay."""
    if out.exists() and not out.is_dir():
        raise StereoError(f"{out} is a file; --out names a folder")
    home = next(folder for folder in (out, *out.absolute().parents) if folder.is_dir())
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=home))
    try:
        yield scratch
        moves = {path: out / path.name for path in scratch.iterdir()}
        refuse_to_replace(list(moves.values()), overwrite)
        out.mkdir(parents=True, exist_ok=True)
        for source, target in moves.items():
            source.replace(target)
    finally:
        shutil.rmtree(scratch)
