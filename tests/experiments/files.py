import shutil
from pathlib import Path

WALK = """
steps = 10

[model]
type = "walks.py:Walk"
drift = 0.5
spread = 2

[simulate]
runs = 4001
"""


def write_walk(folder, sections=""):
    """An experiment on a user's model, beside the Python file that defines it."""
    shutil.copy(Path(__file__).with_name("walks.py"), folder)
    path = folder / "walk.toml"
    path.write_text(WALK + sections, encoding="utf-8")
    return path
