"""Results in netCDF files.

A file holds one result under its own variable names, or several with `label.` before each name.
The attribute `contents` gives each one's type and its fields that are not arrays, as JSON.
"""

import dataclasses
import json
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import checks
from .base import Result
from .files import writing

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
_PACKAGES = ["jaxrl_fluct", "jax", "jaxlib", "equinox", "numpy", "xarray"]


def save(
    path: str | Path,
    results: "Result | xr.Dataset | Mapping[str, Result | xr.Dataset]",
    *,
    attributes: Mapping[str, str | int | float] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a result, a dataset, or a dict of them, with the format and package versions."""
    import xarray as xr

    parts = {"": results} if isinstance(results, Result | xr.Dataset) else dict(results)
    merged, contents = xr.Dataset(), {}
    for label, part in parts.items():
        checks.instance_of("results", part, Result | xr.Dataset, "results or datasets")  # pyright: ignore[reportArgumentType]
        dataset = part.to_xarray() if isinstance(part, Result) else part
        renamed = _free_names(label, dataset, merged)
        fields = _static_fields(part) if isinstance(part, Result) else dict(part.attrs)
        contents[label] = {"type": type(part).__name__, "fields": fields, "names": renamed}
        merged = merged.merge(dataset.rename(renamed), compat="identical", join="exact")
    merged.attrs = {
        **(attributes or {}),
        "format_version": FORMAT_VERSION,
        "versions": json.dumps({name: metadata.version(name) for name in _PACKAGES}),
        "contents": json.dumps(contents, default=lambda array: array.tolist()),
    }
    with writing(path, overwrite) as draft:
        merged.to_netcdf(draft, engine="h5netcdf")


def load(path: str | Path) -> Any:
    """Read what `save` wrote. Arrays come back as NumPy arrays, in the precision they had."""
    import xarray as xr

    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file")
    try:
        merged = xr.load_dataset(path, engine="h5netcdf", decode_times=False)
        version, contents = merged.attrs["format_version"], merged.attrs["contents"]
    except (OSError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a jaxrl_fluct results file") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this release reads up to "
            f"{FORMAT_VERSION}; upgrade jaxrl_fluct"
        )
    parts = {label: _restored(merged, **entry) for label, entry in json.loads(contents).items()}
    return parts[""] if list(parts) == [""] else parts


def _free_names(label: str, dataset: "xr.Dataset", merged: "xr.Dataset") -> dict[Any, str]:
    """The stored name of each variable and dimension. Parts share the dimensions they agree on."""

    def is_shared(name: Any) -> bool:
        unused = name not in merged.dims and name not in merged.variables
        return name in dataset.dims and (unused or dataset[name].variable.equals(merged[name]))

    return {
        name: f"{label}.{name}" if label and not is_shared(name) else str(name)
        for name in {**dataset.variables, **dataset.sizes}
    }


def _static_fields(result: Result) -> dict[str, Any]:
    fields = dataclasses.fields(result)
    return {f.name: getattr(result, f.name) for f in fields if "dims" not in f.metadata}


def _restored(merged: "xr.Dataset", type: str, fields: dict, names: dict[str, str]) -> Any:
    dataset = merged[[stored for stored in names.values() if stored in merged.variables]]
    dataset = dataset.drop_vars(set(dataset.coords) - set(names.values()))
    dataset = dataset.rename({stored: name for name, stored in names.items() if stored != name})
    if type == "Dataset":
        dataset.attrs = fields
        return dataset
    kind = _result_types(Result)[type]
    arrays = {
        field.name: dataset[field.name].values if field.name in dataset else None
        for field in dataclasses.fields(kind)
        if "dims" in field.metadata
    }
    return kind(**arrays, **{name: _tupled(value) for name, value in fields.items()})


def _result_types(parent: type[Result]) -> dict[str, type[Result]]:
    types = {parent.__name__: parent}
    for child in parent.__subclasses__():
        types |= _result_types(child)
    return types


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
