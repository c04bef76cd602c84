"""Estimates the cycles of one frame's kernels on a Cortex-A76, without such a processor.

Usage: python benchmarks/arm_estimate.py LEFT RIGHT DISPARITY_RANGE PYTHON...

PYTHON is a command that starts a Python for aarch64 with this package, such as `qemu-aarch64 -cpu cortex-a76 python`.
It compiles the kernels. Unicorn (`pip install unicorn`) then runs them and counts each block of instructions, and
llvm-mca 16 or later gives the cycles of each block. That assumes no cache miss and no mispredicted branch.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import unicorn
from unicorn import arm64_const as arm

from stereo_confidence_ros.kernels.runtime.thread_pool import ARGUMENTS, JOBS, KERNEL

CORE = "-mcpu=neoverse-n1"  # this is the A76's core; LLVM times an A76 as if it were an A57
PAGE = 4096
STACK = 0x1000_0000
STACK_BYTES = 1 << 20
RETURN_ADDRESS = STACK  # a kernel never writes this far down
CHUNK = 1 << 20


def emulator_of(process):
    """It copies the memory of that process as it is needed."""
    emulator = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
    emulator.ctl_set_cpu_model(arm.UC_CPU_ARM64_MAX)
    emulator.mem_map(STACK, STACK_BYTES)
    memory = os.open(f"/proc/{process}/mem", os.O_RDONLY)

    def copy_chunk(_emulator, _access, address, _size, _value, _data):
        start = address - address % CHUNK
        emulator.mem_map(start, CHUNK)
        for page in range(start, start + CHUNK, PAGE):
            try:
                emulator.mem_write(page, os.pread(memory, PAGE, page))
            except OSError:
                continue  # the process has no such page
        return True

    emulator.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, copy_chunk)
    return emulator


def count_blocks(emulator, steps):
    """For each step, how often each block of machine code ran."""
    counts = []

    def count(_emulator, address, size, _data):
        counts[-1][address, size] += 1

    emulator.hook_add(unicorn.UC_HOOK_BLOCK, count)
    registers = [arm.UC_ARM64_REG_X0, arm.UC_ARM64_REG_X1, arm.UC_ARM64_REG_X2, arm.UC_ARM64_REG_X3]
    for step in steps:
        counts.append(Counter())
        for register, value in zip(registers, (0, 0, step[JOBS], step[ARGUMENTS]), strict=True):
            emulator.reg_write(register, value)
        emulator.reg_write(arm.UC_ARM64_REG_SP, STACK + STACK_BYTES)
        emulator.reg_write(arm.UC_ARM64_REG_LR, RETURN_ADDRESS)
        emulator.emu_start(step[KERNEL], RETURN_ADDRESS)
    return counts


def output_of(command, text):
    """Its warnings are dropped. They are about the latency of calls, which is not counted."""
    run = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if run.returncode:
        sys.exit(run.stderr)
    return run.stdout


def cycles_of(codes):
    """The cycles for which each block keeps its busiest unit busy. Neighbouring blocks overlap in time."""
    numbers = " ".join(map(hex, b"".join(codes)))
    listing = output_of(["llvm-mc", "--disassemble", "-triple=aarch64", CORE], numbers).splitlines()
    instructions = iter(line for line in listing if line.strip() != ".text")
    regions = []
    for code in codes:
        body = [next(instructions) for _ in range(len(code) // 4)]
        regions += ["# LLVM-MCA-BEGIN", *body, "# LLVM-MCA-END\n"]
    views = ["-resource-pressure=0", "-instruction-info=0"]
    report = output_of(["llvm-mca", "-mtriple=aarch64", CORE, "-iterations=1", *views], "\n".join(regions))
    return [float(cycles) for cycles in re.findall(r"Block RThroughput: ([\d.]+)", report)]


def main(left, right, disparity_range, *python):
    command = [*python, Path(__file__).with_name("arm_frame.py"), left, right, disparity_range]
    environment = os.environ | {"NUMBA_CPU_NAME": "cortex-a76", "NUMBA_CPU_FEATURES": ""}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as guest:
        frame = json.loads(guest.stdout.readline())
        emulator = emulator_of(frame["process"])
        counts = count_blocks(emulator, frame["steps"])
    blocks = list(sum(counts, Counter()))
    cycles = dict(zip(blocks, cycles_of([bytes(emulator.mem_read(*block)) for block in blocks]), strict=True))
    of_steps = [sum(runs * cycles[block] for block, runs in step.items()) / 1e6 for step in counts]
    print("Millions of cycles in each step:", *(f"{each:.1f}" for each in of_steps))
    print(f"In all: {sum(of_steps):.0f}")


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
