"""Other libraries' private parts may vanish in any release, so only speed may depend on them."""

import ast
import subprocess
import sys
from pathlib import Path

import xarray as xr

import xclimprob as xcp
from tests.support import ROOT

# Each private name that is used, and the one module that may use it.
USED = {
    "kernels/compiler/jit.py": {"_cache", "_load_index", "_index_key", "_nrt"},
    "verify/runner.py": {"_in_memory"},
    "io/save/deflate.py": {"dump_to_store"},
}
NAMED_TUPLE = {"_replace", "_make", "_asdict", "_fields"}


def private_names(path):
    """Private attributes of other objects, unless the module defines them itself."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    names = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in ("self", "cls")
    }
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr"):
            names.add(str(getattr(node.args[1], "value", "")))
        elif isinstance(node, ast.ImportFrom):
            names |= {*node.module.split("."), *(alias.name for alias in node.names)}
    hidden = {name for name in names if name[:1] == "_" and name[:2] != "__"}
    return (hidden | names & {"dump_to_store", "HDF5_LOCK"}) - own - NAMED_TUPLE


def test_each_private_name_stays_in_its_module():
    package = Path(xcp.__file__).parent
    found = {p.relative_to(package).as_posix(): private_names(p) for p in package.rglob("*.py")}
    stray = {module: names - USED.get(module, set()) for module, names in found.items()}
    assert not {module: names for module, names in stray.items() if names}


def run_chains(folder):
    """The demo's chain in memory, and the same from files in a save that has stages."""
    from xclimprob.engine import limits

    folder.mkdir()
    models, obs = xcp.tutorial.seasonal("rainfall", models=2, members=3, shape=(8, 8))
    forecast = models.prob.regress_downscale(obs).prob.mme_combine()
    forecast.prob.save(folder / "forecast.nc")
    forecast.prob.skill(scores="rpss").prob.save(folder / "skill.nc")
    models.to_netcdf(folder / "models.nc4")
    held, limits.HELD = limits.HELD, 0
    try:
        lazy = xcp.open_models(folder / "models.nc4").prob.regress_downscale(obs).prob.mme_combine()
    finally:
        limits.HELD = held
    lazy.prob.tercile_probs().prob.save(folder / "terciles.nc")


BROKEN = """
import sys, pathlib, numba.core.caching, numba.core.ccallback, numba.core.cpu, xarray as xr

def gone(owner, name):
    # For us, that is: the library itself still needs it.
    original = getattr(owner, name)
    def get(self):
        if sys._getframe(1).f_globals["__name__"].startswith("xclimprob"):
            failed.add(name)
            raise AttributeError(name)
        return original.__get__(self)
    setattr(owner, name, property(get))

failed = set()
gone(xr.Variable, "_in_memory")
gone(xr.Dataset, "dump_to_store")
options = next(c for c in numba.core.cpu.CPUTargetOptions.__mro__ if "_nrt" in vars(c))
del numba.core.caching.FunctionCache, options._nrt

from tests.engine.test_private_apis import run_chains
from xclimprob.kernels.borrowing import cells

run_chains(pathlib.Path(sys.argv[1]))
assert failed == {"_in_memory", "dump_to_store"}, failed
assert "_nrt" not in cells._run.targetoptions
assert type(cells._run._cache).__name__ == "FunctionCache"
"""


def test_with_all_of_them_gone_the_values_are_the_same(tmp_path):
    subprocess.run([sys.executable, "-c", BROKEN, tmp_path / "without"], cwd=ROOT, check=True)
    run_chains(tmp_path / "with")
    for name in ("forecast.nc", "skill.nc", "terciles.nc"):
        found, expected = (xr.load_dataset(tmp_path / own / name) for own in ("without", "with"))
        xr.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
