"""Parsing the command line, and turning expected failures into one line."""

import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from ..errors import DeviceError, StereoError
from .benchmark import Benchmark
from .demo import Demo
from .evaluate import Evaluate
from .match import Match
from .train import TrainConfidence


@dataclass(frozen=True)
class Train:
    """Train a model.

    Example: stereo-confidence train confidence --minutes 10 --out my_weights
    """

    model: Annotated[TrainConfidence, tyro.conf.subcommand("confidence")] | Annotated[None, tyro.conf.Suppress]

    def run(self) -> None:
        assert self.model is not None
        self.model.run()


COMMANDS: dict[str, Any] = {"demo": Demo, "match": Match, "evaluate": Evaluate, "train": Train, "benchmark": Benchmark}
FLAG_STYLE = (tyro.conf.OmitArgPrefixes, tyro.conf.OmitSubcommandPrefixes, tyro.conf.DisallowNone)


def main(arguments: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial outputs are removed
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="stereo-confidence",
            description="Stereo depth with a calibrated confidence. Example: stereo-confidence demo",
            args=arguments,
            config=FLAG_STYLE,
        ).run()
    except (StereoError, DeviceError, OSError) as error:
        message = str(error)
    except ModuleNotFoundError as error:
        message = f"this command needs the Python package {error.name}; see docs/install.md"
    except KeyboardInterrupt:
        print("stereo-confidence: interrupted", file=sys.stderr)
        return 130
    else:
        return 0
    print(f"stereo-confidence: {message}", file=sys.stderr)
    return 1
