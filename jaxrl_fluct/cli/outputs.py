"""The folder that a command writes to."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..results.files import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 150


@dataclasses.dataclass(frozen=True)
class Outputs:
    folder: Path
    figure_format: str
    overwrite: bool

    def figure_path(self, name: str) -> Path:
        return self.folder / f"{name}.{self.figure_format}"

    def require_writable(self, *paths: Path) -> None:
        """Raise now, before any work, if writing one of `paths` would fail or be refused."""
        home = next(up for up in (self.folder, *self.folder.absolute().parents) if up.exists())
        if not home.is_dir():
            raise NotADirectoryError(f"--out must be a folder, but {home} is a file")
        if not os.access(home, os.W_OK | os.X_OK):
            raise PermissionError(f"{home} cannot be written to; choose another --out")
        for path in paths:
            if path.is_dir() or (path.exists() and not self.overwrite):
                remedy = "" if path.is_dir() else ", or pass --overwrite"
                raise FileExistsError(f"{path} already exists; choose another --out{remedy}")

    def write_figure(self, figure: "Figure", name: str) -> Path:
        path = self.figure_path(name)
        with writing(path, self.overwrite) as draft:
            figure.savefig(draft, dpi=_DOTS_PER_INCH, bbox_inches="tight")
        return path
