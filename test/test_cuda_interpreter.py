import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba_cuda")


@pytest.mark.parametrize(
    "case",
    [
        "sgm 2 7 -3 16",
        "sgm 1 35 0 112",  # more than one run of 32 pixels
        "sgm 1 5 -200 272",
        "sgm_paper 3 3 -1 48",  # diagonals, and two bands
    ],
)
def test_the_cuda_kernels_equal_the_reference_in_the_simulator(case):
    program = Path(__file__).with_name("cuda_interpreter.py")
    result = subprocess.run([sys.executable, program, *case.split()], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
