# Every target sets up .venv by itself: on the sourced ROS 2 or, without one, on ROS wheels. See docs/install.md.
ifdef ROS_DISTRO
# The distribution's rclpy needs its own Python, which pyenv must not replace with that of .python-version.
export PYENV_VERSION ?= system
PYTHON ?= python3
else
# rclpy, numba-cuda and lz4 have no builds for Python 3.15 yet.
PINNED_PYTHON := python$(shell cat .python-version)
PYTHON ?= $(if $(shell command -v $(PINNED_PYTHON)),$(PINNED_PYTHON),python3)
endif
# CUDA=no takes PyTorch's CPU build, which saves gigabytes. Later calls remember the choice.
CUDA ?= $(if $(wildcard .venv/ready-*-cpu),no,yes)
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
TEST_PROCESSES ?= 2

ifeq ($(filter yes no,$(CUDA)),)
$(error CUDA must be yes or no, not "$(CUDA)")
endif
# AVX2=yes limits Numba, PyTorch and its libraries to AVX2, to time a target as on a processor without AVX-512.
ifeq ($(AVX2),yes)
export NUMBA_CPU_NAME := haswell
export NUMBA_CPU_FEATURES := +avx2,+fma,+sse2
export ATEN_CPU_CAPABILITY := avx2
export ONEDNN_MAX_CPU_ISA := AVX2
export MKL_ENABLE_INSTRUCTIONS := AVX2
endif
FLAVOUR := $(if $(ROS_DISTRO),with-ros,without-ros)
READY := .venv/ready-$(or $(ROS_DISTRO),wheels)$(if $(filter no,$(CUDA)),-cpu)
PIP_INSTALL := .venv/bin/python -m pip install --quiet

.PHONY: demo test install gpu-check figures soak

demo: $(READY)
	.venv/bin/stereo-confidence demo --out out --overwrite

test: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/python -m pytest --numprocesses $(TEST_PROCESSES) --dist loadfile

install: $(READY)

gpu-check: $(READY)
	.venv/bin/python benchmarks/gpu_check.py out/gpu-check.txt

# make figures DATA=folder [PARTS="accuracy soak"]. benchmarks/figures.py lists the data sets and the parts.
figures: $(READY)
	.venv/bin/python benchmarks/figures.py $(if $(DATA),--data "$(DATA)") --out out/figures $(PARTS)

soak: $(READY)
	.venv/bin/python benchmarks/soak.py

$(READY): $(wildcard requirements/*.txt) setup.py .python-version
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 15) or sys.exit("Some libraries need Python 3.14 or older. Install it, or set PYTHON.")'
	$(PYTHON) -m venv $(if $(wildcard $@),,--clear) $(if $(ROS_DISTRO),--system-site-packages) .venv
# Humble's pip builds with the system's old setuptools, which puts the commands under .venv/lib.
	$(PIP_INSTALL) pip==26.3.1
ifeq ($(CUDA),no)
	$(PIP_INSTALL) --no-deps --index-url $(CPU_TORCH_INDEX) -r requirements/torch.txt
	$(PIP_INSTALL) -r requirements/$(FLAVOUR).txt
else
	$(PIP_INSTALL) -r requirements/$(FLAVOUR).txt -r requirements/cuda.txt
endif
	$(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	touch $@
