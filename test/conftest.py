import os
import zlib
from pathlib import Path

import drive
import numpy as np
import pytest
import torch
import walls
from hypothesis import settings

from stereo_confidence_ros.nodes.sandbox import isolate

isolate()
# The workers of pytest-xdist each get a domain of their own, because topics such as /clock have no namespace.
if "PYTEST_XDIST_WORKER" in os.environ:
    worker = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
    os.environ["ROS_DOMAIN_ID"] = str(215 + (os.getppid() + worker) % 18)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_noise(request):
    """A test's noise must not depend on which tests ran before it in the same process."""
    state = np.random.default_rng(zlib.crc32(request.node.nodeid.encode())).bit_generator.state
    drive.NOISE.bit_generator.state = state
    walls.NOISE.bit_generator.state = state


@pytest.fixture(scope="module")
def one_thread():
    """For tests that mostly run PyTorch. Its threads wait for each other, which is slow while other tests run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def motorcycle():
    from stereo_confidence_ros.datasets.motorcycle import motorcycle

    return motorcycle()


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("STEREO_DATA"):
        pytest.skip("STEREO_DATA does not name a folder of real data sets")
    return Path(os.environ["STEREO_DATA"])
