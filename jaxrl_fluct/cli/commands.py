"""The subcommands and their options."""

import enum
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..experiments import catalogue
from ..experiments.settings import parse_value
from . import cluster, overrides

app = typer.Typer(
    help="Simulate, predict and differentiate the fluctuations of reinforcement learning.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Format(enum.StrEnum):
    png = "png"
    pdf = "pdf"
    svg = "svg"


Source = Annotated[str, Argument(metavar="NAME_OR_FILE", help="A shipped name, or a .toml file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
FigureFormat = Annotated[Format, Option("--format", help="The file type of figures.")]
Cache = Annotated[bool, Option(help="Keep compiled programs in the user's cache folder.")]
Traceback = Annotated[bool, Option("--traceback", help="Show where an error arose.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("jaxrl_fluct"))
        raise typer.Exit


@app.callback()
def _shared(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    source: Source,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write.  [default: results/NAME]")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change a setting, as in temperature=0.5."),
    ] = None,
    unset: Annotated[
        list[str] | None, Option(metavar="NAME", help="Remove a setting or a section.")
    ] = None,
    runs: Annotated[str | None, Option(metavar="N", help="The number of runs.")] = None,
    steps: Annotated[str | None, Option(metavar="N", help="The number of steps.")] = None,
    seed: Annotated[str | None, Option(metavar="N", help="The random seed.")] = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUES", help="Sweep a setting over 1,2,5 or FROM:TO:COUNT[:log]."),
    ] = None,
    sensitivity: Annotated[
        str | None,
        Option(metavar="METRIC", help="Differentiate total_variance, mean, variance or std."),
    ] = None,
    overwrite: Overwrite = False,
    figure_format: FigureFormat = Format.png,
    checkpoint: Annotated[
        bool, Option("--checkpoint", help="Save long work in DIR as it goes, and resume from it.")
    ] = False,
    checkpoint_seconds: Annotated[
        float, Option(min=0, metavar="S", help="The time between checkpoints.")
    ] = 60,
    cache: Cache = True,
    coordinator: Annotated[
        str | None,
        Option(metavar="HOST:PORT", envvar="JAX_COORDINATOR_ADDRESS", help="Process 0's address."),
    ] = None,
    processes: Annotated[
        int | None, Option(min=1, metavar="N", help="How many processes share the work.")
    ] = None,
    process_id: Annotated[
        int | None, Option(min=0, metavar="I", help="Which of them this is.")
    ] = None,
    heartbeat: Annotated[
        int, Option(min=2, metavar="S", help="The silence after which a process is lost.")
    ] = 30,
    traceback: Traceback = False,
) -> int:
    """Run an experiment: print its tables, and write a figure and results.nc."""
    path = catalogue.locate(source)
    shortcuts = {"runs": runs, "steps": steps, "seed": seed, "sensitivity.metric": sensitivity}
    changes = [
        *([overrides.sweep_grid(sweep)] if sweep else []),
        *((name, parse_value(text)) for name, text in shortcuts.items() if text is not None),
        *map(overrides.setting, settings or []),
    ]
    from ..experiments.schema import read_experiment

    experiment = read_experiment(path, changes, unset or [])
    from .cache import use_compilation_cache
    from .outputs import Outputs

    use_compilation_cache(cache)
    cluster.join(coordinator, processes, process_id, heartbeat)
    from .running import run_experiment

    outputs = Outputs(out or Path("results", path.stem), figure_format, overwrite)
    return run_experiment(experiment, path, outputs, checkpoint_seconds if checkpoint else None)


@app.command("list")
def list_shipped() -> None:
    """Name the shipped experiments."""
    shipped = catalogue.shipped()
    width = max(map(len, shipped))
    for name, path in shipped.items():
        print(f"{name:{width}}  {catalogue.read_tables(path)['description']}")


@app.command()
def show(source: Source) -> None:
    """Print an experiment file, to start your own from."""
    sys.stdout.buffer.write(catalogue.locate(source).read_bytes())


@app.command()
def reproduce(
    figures: Annotated[
        list[str] | None,
        Argument(metavar="[FIGURE]...", help="Any of 1b, 2, 3, 4, 5, 6 and ruin. By default, all."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("figures"),
    overwrite: Overwrite = False,
    figure_format: FigureFormat = Format.png,
    cache: Cache = True,
    traceback: Traceback = False,
) -> None:
    """Redraw the figures of the two papers.

    Figures 1b to 6 are Galstyan & Saakian's, and ruin is Brandenberger & McCracken's Figure 2.
    """
    from .cache import use_compilation_cache
    from .outputs import Outputs
    from .reproducing import reproduce_figures

    use_compilation_cache(cache)
    reproduce_figures(figures or [], Outputs(out, figure_format, overwrite))
