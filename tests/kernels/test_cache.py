"""Workers that start at once from an installation that they cannot write to."""

import os
import shutil
import subprocess
import sys

import pytest

from xclimprob.kernels.compiler import jit

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="its cache is not under HOME")

KERNEL = """
from jit import kernel

@kernel
def ends(values):
    return values[0] + values[-1]
"""
WORKER = """
import sys, numpy
from kernels import ends

assert ends(numpy.arange(1, 5, dtype=sys.argv[1])) == 5
print(len(ends.stats.cache_hits))
"""


@pytest.fixture
def workers(tmp_path):
    """Runs a process for each dtype, all at once, and returns which ones used the cache."""
    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "kernels.py").write_text(KERNEL)
    # Permissions do not stop root, but nobody can make a folder where a file is.
    (tmp_path / "__pycache__").touch()
    home = str(tmp_path / "home")
    environment = os.environ | {"XDG_CACHE_HOME": home, "HOME": home, "NUMBA_CACHE_DIR": ""}

    def run(*dtypes, first=""):
        settings = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE}
        command = [sys.executable, "-c", first + WORKER]
        started = [subprocess.Popen([*command, dtype], **settings) for dtype in dtypes]
        printed = [process.communicate()[0] for process in started]
        assert not any(process.returncode for process in started)
        return [int(text) for text in printed]

    return run


def test_they_share_a_cache_in_the_home_folder(workers):
    workers("float32", "float32", "float32")
    assert workers("float32") == [1]


def test_with_nowhere_to_write_each_compiles_for_itself(workers, tmp_path):
    (tmp_path / "home").touch()
    assert workers("float32") == [0]


def test_two_that_save_at_once_do_not_get_each_others_code(workers):
    files = "from numba.core.caching import IndexDataCacheFile as F\n"
    workers("float64")
    # This one read the index before the first wrote it, and its own index was overwritten.
    workers("float32", first=files + "F._load_index, F._save_index = lambda _: {}, lambda *_: None")
    assert workers("float64") == [0]


def test_a_full_home_folder_does_not_stop_them(workers):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert workers("float32", first=full) == [0]


def test_a_cache_that_names_a_module_since_removed_is_ignored(workers, tmp_path):
    (tmp_path / "gone.py").write_text("class Options: pass")
    index = "from numba.core.caching import IndexDataCacheFile as F\nimport gone\n"
    workers("float32", first=index + "F._load_index = lambda _: {gone.Options: 'x'}")
    (tmp_path / "gone.py").unlink()
    assert workers("float32") == [0]
    assert workers("float32") == [1]


def test_without_numbas_cache_classes_the_public_cache_serves(workers):
    gone = "import numba.core.caching, numba.core.ccallback; del numba.core.caching.FunctionCache"
    assert workers("float32", first=gone) == [0]
    assert workers("float32", first=gone) == [1]
    assert workers("float32") == [0]
