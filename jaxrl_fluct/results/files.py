"""Writing a file whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path


def require_free(path: str | Path, overwrite: bool) -> None:
    """Raise if writing `path` would replace a file without leave."""
    if not overwrite and Path(path).exists():
        raise FileExistsError(f"{path} already exists; choose another name, or ask to overwrite it")


@contextlib.contextmanager
def writing(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path, which becomes `path` only if the block finishes."""
    path = Path(path)
    require_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        require_free(path, overwrite)
        draft.replace(path)
