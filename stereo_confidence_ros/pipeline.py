"""Align, match, rate, cut and triangulate one pair, and check the health of the rig."""

import copy
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .camera import StereoCamera
from .confidence import ConfidenceModel, cut_to_budget, load_model
from .confidence.estimator import FullSizeNetwork
from .depth import triangulate
from .errors import StereoError
from .files.images import EightBitConverter, grey, read_mask
from .frame import ON_REQUEST, OUTPUTS, Frame
from .kernels.runtime.gpu_check import check_pair, choose_device
from .kernels.runtime.jit import reuse_large_allocations
from .kernels.runtime.runners import GraphRunner, Meanwhile, TapeRunner
from .kernels.runtime.threads import ForkSafeLock, limit_threads
from .matching import Match, MatcherModel, load_matcher
from .matching.beyond import wide_range_disparity
from .matching.evidence import clear_disparity
from .matching.scaling import downsample, scaled_search, upsample, upsample_disparity
from .networks.layers import prepare_for_inference
from .rig.alignment import Aligner
from .rig.coverage import sample_rejection
from .rig.masks import ImageBounds, exclude_unseen, image_bounds
from .rig.matrices import inverse_of, product
from .rig.monitor import Inspection, RigMonitor
from .rig.warp import warp_parameters, warp_view
from .settings import FIXED_SETTINGS, Settings

NO_MASK = np.empty((0, 0, 0), np.uint8)
IDENTITY = np.eye(3)
# Taken off the log-odds for each step of downscale. A matched pixel may cover an edge or a thin object.
ENLARGING_CAUTION = 0.8


class _Stream:
    """What a pipeline remembers of its rig from frame to frame."""

    def __init__(self) -> None:
        self.turn = ForkSafeLock()
        self.eight_bit = EightBitConverter()
        self.aligner = Aligner()
        self.monitor = RigMonitor()


def _device_inputs(left: np.ndarray, right: np.ndarray, warp: np.ndarray, caution: float) -> list[np.ndarray]:
    return [left, right, warp_parameters(warp), np.array([caution], np.float32), *image_bounds(left, right, warp)]


class StereoPipeline:
    """Turns the rectified pairs of one rig into frames. Calls from several threads take turns."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        if settings.threads:
            limit_threads(settings.threads)
        reuse_large_allocations()
        matching = load_matcher(settings.matcher, settings.weights)
        model = load_model(settings.matcher, settings.confidence, settings.weights)
        mask = read_mask(settings.mask)[None] if settings.mask else NO_MASK

        def try_out(device: torch.device) -> dict[str, np.ndarray]:
            self._move_to(device, matching, copy.deepcopy(model), NO_MASK, settings)
            return self.comparable_results(check_pair(settings.min_disparity + 8))

        device, self.device_warning = choose_device(settings.device, try_out)
        self._move_to(device, matching, model, mask, settings)

    def _move_to(
        self, device: torch.device, matching: MatcherModel, model: ConfidenceModel, mask: np.ndarray, settings: Settings
    ) -> None:
        prepare_for_inference(model, device, wide=isinstance(model.estimator, FullSizeNetwork))
        self.device = device
        self.model = model
        self.matching = matching.on(device)
        self._mask = torch.from_numpy(mask).to(device)
        self._mask_shape = mask.shape[1:] if len(mask) else None
        self._start(settings)
        self.forget_rig()

    def _start(self, settings: Settings) -> None:
        self.settings = settings
        self._matcher = self.matching.matcher(self.model.estimator.needs)
        self._run = GraphRunner(self.device) if self.device.type == "cuda" else TapeRunner()

    def forget_rig(self) -> None:
        """Makes the next pair the first of a new stream, as for pairs that come from different rigs."""
        self._stream = _Stream()

    @property
    def homography(self) -> np.ndarray:
        """The current correction: the 3x3 map from a pixel of the aligned right view to the uncorrected one."""
        return self._stream.aligner.homography

    def with_settings(self, settings: Settings) -> "StereoPipeline":
        """A pipeline for other settings, which shares this one's model, device and rig where it can."""
        if any(getattr(settings, name) != getattr(self.settings, name) for name in FIXED_SETTINGS):
            return StereoPipeline(settings)
        other = copy.copy(self)
        other._start(settings)
        return other

    def warm_up(self) -> None:
        """Compiles or loads the kernels, so that the first pair does not wait for them."""
        height, width = self._mask_shape or (64, 64)
        view = np.zeros((height, width), np.uint8)
        scratch = self.with_settings(self.settings)
        scratch.forget_rig()
        scratch(view, view, outputs=OUTPUTS + ON_REQUEST)

    def __call__(
        self,
        left: np.ndarray,
        right: np.ndarray,
        camera: StereoCamera | None = None,
        outputs: Collection[str] = OUTPUTS,
        *,
        applied: np.ndarray = IDENTITY,
    ) -> Frame:
        """Views are uint8 or uint16, HxW or HxWx3 RGB. `outputs` names the arrays wanted; depth needs a camera.

        A caller that has folded `homography` into its own rectification of the right view passes it as `applied`.
        """
        stream = self._stream
        with stream.turn:
            left, right = stream.eight_bit(left, right)
            self._check(left.shape[1], left.shape[0], camera, outputs)
            camera = camera and camera.with_baseline(self.settings.baseline)
            views = grey(left), grey(right)
            colour = [left] if self.model.estimator.needs.colour and left.ndim == 3 else []

            aligner = stream.aligner
            inspections: list[Inspection] = []

            def run(meanwhile: Meanwhile = None) -> dict[str, np.ndarray]:
                inputs = _device_inputs(*views, product(inverse_of(applied), aligner.homography), aligner.caution)
                return self._run(self._process, inputs + colour, camera, frozenset(outputs), meanwhile=meanwhile)

            def correction_holds() -> bool:
                homography = aligner.homography
                caution = aligner.caution
                alignment = aligner.align(*views, camera, self.settings, applied)
                inspections.append(stream.monitor.inspect(alignment))
                return aligner.caution == caution and np.array_equal(aligner.homography, homography)

            # The correction seldom changes, so the work begins with the last one while one thread checks it.
            arrays = run(meanwhile=correction_holds) or run()
            threshold, kept, wrong = arrays.pop("figures").tolist()
            samples = arrays.pop("samples")
            frame = Frame(threshold, kept / views[0].size, wrong / max(kept, 1), **arrays)  # type: ignore[arg-type]
            return stream.monitor.judge(frame, inspections[0], samples, self.settings)

    @torch.inference_mode()
    def _process(self, inputs: list[Tensor], camera: StereoCamera | None, outputs: frozenset[str]) -> dict[str, Tensor]:
        """The part that runs on the device, without ever waiting for it."""
        left, right, warp, caution, column_bounds, row_bounds, *colour = inputs
        settings = self.settings
        scale = settings.downscale
        right = warp_view(right, warp)
        match = self.match([left, right, *colour])
        disparity, logit = self.model.estimate(match, settings.error_tolerance / scale, settings.adaptive_threshold)
        disparity = upsample_disparity(disparity, scale, left.shape)
        logit = upsample(logit, scale, left.shape, offset=-ENLARGING_CAUTION * (scale - 1))
        usability = exclude_unseen(disparity, logit, self._mask, ImageBounds(column_bounds, row_bounds), caution)
        cut = cut_to_budget(logit, usability, settings.min_confidence, settings.error_budget)
        results = triangulate(disparity, cut.confidence, cut.figures, usability, camera, settings)
        results |= {
            "disparity": disparity,
            "confidence": cut.confidence,
            "cues": match.cues,
            "aligned_right": right[None],
        }
        if "uncorrected" in outputs:
            results["uncorrected"] = upsample(clear_disparity(match), scale, left.shape, gain=scale)
        if "wide_range" in outputs:
            results["wide_range"] = wide_range_disparity(
                match.image, match.right, match.min_disparity, match.disparity_range
            )
        wanted = {name: result[0] for name, result in results.items() if name in outputs}
        return wanted | {"figures": cut.figures, "samples": sample_rejection(results["rejection"])[0]}

    def match(self, views: list[Tensor]) -> Match:
        """Of the grey left and right views, optionally followed by the left one in colour."""
        scale = self.settings.downscale
        search = scaled_search(self.settings.min_disparity, self.settings.disparity_range, scale)
        match = self._matcher(downsample(views[0][None], scale), downsample(views[1][None], scale), *search)
        return replace(match, colour=views[2][None, ::scale, ::scale]) if len(views) > 2 else match

    def comparable_results(self, views: list[np.ndarray]) -> dict[str, np.ndarray]:
        """What `gpu_check.confidence_gap` compares, for a grey pair. A network's costs are not exact."""
        outputs = OUTPUTS if self.matching.network else (*OUTPUTS, "cues")
        inputs = _device_inputs(views[0], views[1], IDENTITY, 0)
        with self._stream.turn:
            return self._run(self._process, inputs, None, frozenset(outputs))

    def _check(self, width: int, height: int, camera: StereoCamera | None, outputs: Collection[str]) -> None:
        if isinstance(outputs, str) or not set(outputs) <= set(OUTPUTS + ON_REQUEST):
            raise StereoError(
                f"outputs must be a list of names from {', '.join(OUTPUTS + ON_REQUEST)}, not {outputs!r}"
            )
        if camera and (camera.width, camera.height) != (width, height):
            raise StereoError(
                f"the images are {width}x{height} but the calibration is for {camera.width}x{camera.height}"
            )
        if (mask := self._mask_shape) and mask != (height, width):
            raise StereoError(f"the images are {width}x{height} but the mask is {mask[1]}x{mask[0]}")
