"""A kernel is compiled again exactly when it would come out differently, or when its file is damaged."""

import importlib
import os
import subprocess
import sys
from functools import partial

import numba
import pytest
import torch
from numba.core import event

from stereo_confidence_ros.kernels.runtime.fingerprint import fingerprint
from stereo_confidence_ros.kernels.runtime.jit import cached, inlined
from stereo_confidence_ros.kernels.simd.pixels import column_numbers, first_column, write
from stereo_confidence_ros.kernels.simd.stage import Stage

USER_FILES = {
    "user_constants": "GAIN = 2\nOFFSET = 10\nUNUSED = 0\n",
    "user_helpers": """
import enum
import numba
import numpy as np
import user_constants
from stereo_confidence_ros.kernels.runtime.jit import inlined
TABLE = np.array([100, 200])
class Code(enum.IntEnum):
    FIRST = 1000
@numba.njit
def compiled():
    return TABLE[0] + Code.FIRST.value
@inlined
def helper(values, step=0):
    return values + user_constants.OFFSET + compiled() + step
def unrelated():
    return 7
""",
    "user_stages": """
from stereo_confidence_ros.kernels.simd.pixels import column_numbers, write
from stereo_confidence_ros.kernels.simd.stage import Stage
from user_constants import GAIN
from user_helpers import helper
@Stage
def ramp(_worker, n, y, x, out):  # a comment
    write(out, (n, y), x, helper(GAIN * column_numbers(x)))
""",
}


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    run(constant_stage(0))  # so that the thread pool's own kernel is not among the files
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def user_stage(tmp_path, monkeypatch):
    """Imports a stage from outside the package afresh, after an edit of its files."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        assert any(old in text for text in USER_FILES.values())
        for name, text in USER_FILES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("user_stages").ramp

    return load


def run(stage):
    out = torch.empty(1, 1, 3)
    stage(out, out)
    return out.flatten().tolist()


def constant_stage(value):
    def fill(_worker, n, y, x, out):
        write(out, (n, y), x, 0 * column_numbers(x) + first_column(x) + value)

    return Stage(fill)


def files(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*.kernel")}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("GAIN = 2", "GAIN = 3"),
        ("GAIN = 2", "GAIN = 2.0"),
        ("OFFSET = 10", "OFFSET = 11"),
        ("[100, 200]", "[101, 200]"),
        ("FIRST = 1000", "FIRST = 1001"),
        ("TABLE[0] +", "TABLE[0] -"),
        ("@numba.njit", "@numba.njit(fastmath=True)"),
        ("step=0", "step=1"),
        ("GAIN * column", "GAIN + column"),
    ],
)
def test_an_edit_that_reaches_a_stage_changes_its_fingerprint(user_stage, old, new):
    assert fingerprint(user_stage().function) != fingerprint(user_stage(old, new).function)


@pytest.mark.parametrize(
    ("old", "new"),
    [("UNUSED = 0", "UNUSED = 1"), ("return 7", "return 8"), ("# a comment", "# another"), ("@Stage", "\n\n@Stage")],
)
def test_any_other_edit_does_not(user_stage, old, new):
    assert fingerprint(user_stage().function) == fingerprint(user_stage(old, new).function)


def test_a_stage_outside_the_package_follows_an_imported_constant(user_stage, cache_folder):
    assert run(user_stage()) == [1110, 1112, 1114]
    assert run(user_stage("GAIN = 2", "GAIN = 3")) == [1110, 1113, 1116]
    before = files(cache_folder)
    assert run(user_stage("UNUSED = 0", "UNUSED = 1")) == [1110, 1112, 1114]
    assert len(before) == 2
    assert files(cache_folder) == before


@pytest.mark.usefixtures("cache_folder")
def test_stages_of_one_name_run_their_own_code():
    for value in (1, 2, 1, 2):  # compiled, and then loaded
        assert run(constant_stage(value)) == [value] * 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:1000] + bytes(512) + content[1512:],
    ],
    ids=["empty", "cut short", "zeros", "one lost sector"],
)
def test_a_damaged_file_is_replaced(cache_folder, damage):
    def host_function():
        return cached(lambda value: value + 5, "add", partial(numba.njit, nogil=True))

    assert run(constant_stage(5)) == [5] * 3
    assert host_function()(1) == 6
    for path in files(cache_folder):
        path.write_bytes(damage(path.read_bytes()))
    damaged = files(cache_folder)
    assert run(constant_stage(5)) == [5] * 3
    assert host_function()(1) == 6
    repaired = files(cache_folder)
    assert len(repaired) == 2
    assert all(repaired[path] != damaged[path] for path in damaged)
    assert run(constant_stage(5)) == [5] * 3
    assert files(cache_folder) == repaired


def test_a_file_that_cannot_be_written_costs_only_time(cache_folder):
    run(constant_stage(6))
    (path,) = files(cache_folder)
    path.unlink()
    path.mkdir()
    assert run(constant_stage(6)) == [6] * 3
    assert not list(cache_folder.glob("*.part"))


def test_processes_share_one_cache_at_once(tmp_path):
    """Each compiles the argument types in another order, which mixes up the numbered files of Numba's own cache."""
    (tmp_path / "program.py").write_text("""
import sys
import numba
import numpy as np
from stereo_confidence_ros.kernels.runtime.jit import cached
def size(array):
    return array.itemsize if array.ndim in {1, 2, 3} else 0
size = cached(size, "size", numba.njit)
assert all(size(np.zeros(1, f"u{each}")) == int(each) for each in sys.argv[1])
assert "torch" not in sys.modules
print(sum(size.stats.cache_hits.values()))
""")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": os.pathsep.join(sys.path)}

    def start(order):
        command = [sys.executable, tmp_path / "program.py", order]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    for process in [start("1248"), start("8421")]:
        process.communicate()
        assert process.returncode == 0
    assert start("2814").communicate()[0] == "4\n"
    assert len(files(tmp_path / "cache")) == 4


def test_a_second_start_of_the_pipeline_compiles_nothing():
    program = """
import sys
from numba.core import event
from stereo_confidence_ros import Settings, StereoPipeline
with event.install_recorder("numba:run_pass") as passes:
    StereoPipeline(Settings(device="cpu")).warm_up()
sys.exit("compiled " + passes.buffer[0][1].data["qualname"] if passes.buffer else 0)
"""
    subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    second = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert second.returncode == 0, second.stderr


def test_a_helper_becomes_machine_code_only_in_its_caller():
    @inlined
    def scaled(value):
        return 12345 * value

    caller = numba.njit(lambda value: scaled(value))
    with event.install_recorder("numba:compile") as compilations:
        assert caller(2) == 24690
    dispatchers = {each.data["dispatcher"] for _, each in compilations.buffer}
    (helper,) = (each for each in dispatchers if each.py_func is scaled)
    assert "12345" in caller.inspect_asm(caller.signatures[0])
    assert "12345" not in helper.inspect_asm(helper.signatures[0])
