"""What every network shares: the device, seeding, and a file format without pickle."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from xclimprob.errors import InputError, require
from xclimprob.forecast.random import checked_seed
from xclimprob.io.save.atomic import atomic_output

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "neural")

_FORMAT = 1
# Torch's default generator is shared by all threads.
_SEEDING = threading.RLock()


def device_of(name: "str | torch.device") -> torch.device:
    """The named device, or an error if this machine or this build of torch lacks it."""
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError, ImportError) as error:
        raise InputError(
            f"The device {name!r} is not available ({str(error).splitlines()[0]}). "
            'Use device="cpu", or install a build of torch for your GPU.'
        ) from error


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    seed = checked_seed(seed)
    accelerators = [] if device.type == "cpu" else [device]
    kind = device.type if accelerators else "cuda"
    with _SEEDING, torch.random.fork_rng(accelerators, device_type=kind), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if accelerators:
            torch.manual_seed(seed)
        yield


def progress_bar(steps: int, shown: bool | None) -> tqdm:
    """By default it shows on a terminal or in a notebook, and keeps out of logs."""
    if shown is None:
        shown = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(total=steps, desc="Training", unit="step", disable=not shown, leave=False)


def tensor(values: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32, device=device)


def weights_of(network: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def set_weights(network: torch.nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})


def save_network(
    path: str | os.PathLike[str], kind: str, settings: Any, arrays: Mapping[str, np.ndarray]
) -> None:
    """Write NetCDF: a variable per array, and the settings as JSON in an attribute."""
    variables = {
        name: ([f"n{size}_{axis}" for axis, size in enumerate(a.shape)], a)
        for name, a in arrays.items()
    }
    attrs = {"xclimprob_network_format": _FORMAT, "network": kind, "settings": json.dumps(settings)}
    with atomic_output(path) as hidden:
        xr.Dataset(variables, attrs=attrs).to_netcdf(hidden, engine="netcdf4")


@contextlib.contextmanager
def saved_network(
    path: str | os.PathLike[str], kind: str
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The settings and arrays in a file. A failure to build from them blames the file."""
    try:
        stored = xr.load_dataset(path, engine="netcdf4", decode_cf=False)
        if stored.attrs.get("network") != kind:
            raise ValueError(f"it holds {stored.attrs.get('network', 'no network')}")
        if stored.attrs["xclimprob_network_format"] > _FORMAT:
            raise ValueError("a later release wrote it, so upgrade xclimprob")
        yield json.loads(stored.attrs["settings"]), {str(k): v.values for k, v in stored.items()}
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot load {path}: {error}. Give a file that {kind}.save wrote."
        ) from error
