"""Decoding, pairing, geometry and message contents, without ROS."""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo_confidence_ros import Frame, Settings, StereoCamera, StereoError
from stereo_confidence_ros.camera import CameraModel
from stereo_confidence_ros.rig.rectification import rectified
from stereo_confidence_ros.settings import NodeSettings
from stereo_confidence_ros.streams.decoding import _FORMATS, decode, pixels_of
from stereo_confidence_ros.streams.pairing import AgeGate, LossWatch, Pairer
from stereo_confidence_ros.streams.preparation import PairPreparer, PreparedPair
from stereo_confidence_ros.streams.results import Result
from stereo_confidence_ros.streams.rig import Geometry, Presumption

RGB = np.broadcast_to(np.array([200, 120, 40], np.uint8), (16, 20, 3))
P = (500.0, 0, 320, 0, 0, 500, 240, 0, 0, 0, 1, 0)
LEFT = CameraModel(640, 480, P)
MILLISECOND = 10**6


def make(_type, **fields):
    return SimpleNamespace(**fields)


def message(pixels, encoding, padding=0, big=False, height=None):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big else "<")).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    size = {"height": height or len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    return SimpleNamespace(encoding=encoding, is_bigendian=big, data=rows.tobytes(), **size)


@given(
    st.sampled_from(["mono", "rgb", "bgr", "rgba", "bgra"]),
    st.sampled_from([8, 16]),
    st.integers(0, 9),
    st.booleans(),
    st.integers(0, 99),
)
def test_every_layout_gives_the_plain_image(name, bits, padding, big, seed):
    plain = np.random.default_rng(seed).integers(0, 2**bits, (17, 19, 3)).astype(f"u{bits // 8}")
    pixels = plain[..., 0] if name == "mono" else plain[..., ["rgba".index(letter) % 3 for letter in name]]
    decoded = decode(message(np.ascontiguousarray(pixels), f"{name}{bits}", padding, big))
    np.testing.assert_array_equal(decoded, pixels if name == "mono" else plain)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_are_named_as_in_ros(pattern):
    mosaic = np.tile(RGB[0, 0, ["rgb".index(letter) for letter in pattern]].reshape(2, 2), (8, 10))
    np.testing.assert_array_equal(decode(message(mosaic, f"bayer_{pattern}8")), RGB)
    compressed = SimpleNamespace(
        format=f"bayer_{pattern}8; png compressed", data=cv2.imencode(".png", mosaic)[1].tobytes()
    )
    np.testing.assert_array_equal(decode(compressed), RGB)


def test_yuv_layouts_give_the_colour():
    y, u, v = 132, 81, 168
    packed = {"yuv422": (u, y, v, y), "yuv422_yuy2": (y, u, y, v)}
    messages = [message(np.tile(np.uint8(order), (16, 10)).reshape(16, 20, 2), name) for name, order in packed.items()]
    planes = np.vstack([np.full((16, 20), y, np.uint8), np.tile(np.uint8([v, u]), (8, 10))])
    for each in (*messages, message(planes, "nv21", height=16)):
        np.testing.assert_allclose(decode(each), RGB, atol=3)


SIDES = st.integers(0, 24) | st.just(2**32 - 1)


@given(
    st.sampled_from([*_FORMATS, "32FC1", ""]),
    SIDES,
    SIDES,
    st.integers(0, 200) | SIDES,
    st.integers(0, 6000),
    st.booleans(),
)
def test_no_raw_message_crashes_the_decoder(encoding, width, height, step, length, big):
    with suppress(StereoError):
        image = decode(
            SimpleNamespace(
                encoding=encoding, width=width, height=height, step=step, data=bytes(length), is_bigendian=big
            )
        )
        assert image.shape[:2] == (height, width) and length >= height * step


@given(st.sampled_from([".png", ".jpg"]), st.integers(0, 700), st.binary(max_size=20))
def test_no_compressed_message_crashes_the_decoder(suffix, cut, rubbish):
    content = cv2.imencode(suffix, np.ascontiguousarray(RGB))[1].tobytes()
    with suppress(StereoError):
        assert (
            decode(SimpleNamespace(format="", data=content[:cut] + rubbish + content[cut + len(rubbish) :])).dtype.kind
            == "u"
        )


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 60)), max_size=80), st.booleans(), st.integers(1, 6))
def test_no_image_pairs_twice_or_beyond_the_tolerance(arrivals, approximate, queue_size):
    pairer = Pairer(NodeSettings(queue_size, approximate, 0.004))
    pairs = [
        pairer.add(side, stamp * MILLISECOND, (side, stamp, number)) for number, (side, stamp) in enumerate(arrivals)
    ]
    pairs = [pair for pair in pairs if pair]
    assert all((left[0], right[0]) == (0, 1) and abs(left[1] - right[1]) <= 4 * approximate for left, right in pairs)
    assert len({image for pair in pairs for image in pair}) == 2 * len(pairs)
    assert 0 <= len(arrivals) - 2 * len(pairs) - pairer.unpaired - pairer.repeated <= 2 * queue_size


@given(st.integers(-14, 14), st.sets(st.integers(0, 19), max_size=3), st.integers(0, 3))
def test_approximate_pairs_are_the_true_ones_through_losses_and_a_loop(skew, lost, delay):
    pairer = Pairer(NodeSettings(approximate_sync=True))
    found = []
    for _ in range(2):
        for step in range(20 + delay):
            for side, frame in ((0, step), (1, step - delay)):
                if 0 <= frame < 20 and not (side and frame in lost):
                    found.append(pairer.add(side, (1000 + 33 * frame + side * skew) * MILLISECOND, frame))
    assert [pair for pair in found if pair] == [(frame, frame) for frame in range(20) if frame not in lost] * 2


def test_a_jump_back_pairs_at_once_despite_unmatched_images():
    pairer = Pairer(NodeSettings())
    assert not any(pairer.add(0, stamp, "old") for stamp in range(100, 105))
    assert [pairer.add(1, 1, "right"), pairer.add(0, 1, "left")] == [None, ("left", "right")]


def test_lag_is_told_from_a_clock_offset():
    gate = AgeGate(0.5)
    assert gate.admits(100, 103) and gate.offset == 3
    assert gate.admits(104, 104.1) and not gate.admits(105, 107) and gate.admits(107, 107.2)
    assert not gate.admits(108, 110) and gate.admits(114, 116)  # the clock was stepped


@pytest.mark.parametrize(
    ("lags", "may_be_lag"),
    [([2], True), ([2, 0.1], False), ([-2], False), ([1000, 1003], False), ([2, 8, 14, 20], True), ([2, 1000], False)],
)
def test_only_an_offset_that_cannot_be_lag_feeds_a_costmap(lags, may_be_lag):
    gate = AgeGate(0.5)
    assert all(gate.admits(now - lag, now) for now, lag in enumerate(lags))
    assert gate.may_be_lag == may_be_lag


@pytest.mark.parametrize(
    ("every", "info_shift", "partner", "lost"),
    [(1, 0, True, 0), (3, 0, False, 2 / 3), (3, None, True, 2 / 3), (3, 1, False, 0)],
)
def test_lost_images_are_counted_against_what_else_arrived(every, info_shift, partner, lost):
    watch = LossWatch()
    for frame in range(60):
        if info_shift is not None:
            watch.add_info(10 * frame + info_shift)
        if partner:
            watch.add_partner(10 * frame)
        if frame % every == 0:
            watch.add_image(10 * frame)
    assert watch.lost_share == pytest.approx(lost, abs=0.1)


def camera_for(left, right, size):
    view = np.zeros(size[::-1], np.uint8)
    pair = PairPreparer(None, Presumption())((view, view), (left, right))
    if pair.camera is None:
        raise StereoError(pair.geometry.problem)
    return pair.camera


def right_with(**entries):
    return replace(LEFT, p=tuple(entries.get(f"p{index}", value) for index, value in enumerate(P)))


def test_the_baseline_is_the_difference_of_both_offsets():
    camera = camera_for(right_with(p3=25), right_with(p3=-35, p2=330), (640, 480))
    assert (camera.baseline, camera.disparity_offset) == (pytest.approx(0.12), -10)


def test_binning_and_a_region_explain_another_size():
    left, right = (replace(model, binning=(2, 2), roi=(40, 80, 400, 200)) for model in (LEFT, right_with(p3=-50)))
    assert camera_for(left, right, (200, 100)) == StereoCamera(200, 100, 250, 250, 140, 80, 0.1, 140)
    with pytest.raises(StereoError, match="320x240 but its camera_info is for 640x480"):
        camera_for(LEFT, right_with(p3=-50), (320, 240))


@pytest.mark.parametrize(
    ("right", "cause"),
    [
        (LEFT, "baseline is zero"),
        (right_with(p3=50), "swapped"),
        (right_with(p3=-60_000), "millimetres"),
        (right_with(p3=-900), "centimetres"),
        (right_with(p3=-0.54), "lacks the factor fx"),
        (right_with(p7=-50), "vertical"),
        (right_with(p3=float("nan")), "right projection matrix P is not finite"),
        (replace(LEFT, p=(0,) * 12), "not calibrated"),
        (right_with(p0=480, p3=-50), "not rectified as a pair"),
    ],
)
def test_a_bad_calibration_names_its_cause(right, cause):
    with pytest.raises(StereoError, match=cause):
        camera_for(LEFT, right, (640, 480))


@pytest.mark.parametrize("distortion", ["plumb_bob", "equidistant"])
def test_rectification_moves_a_point_to_its_ideal_place(distortion):
    k = np.reshape(P, (3, 4))[:, :3]
    d = np.array([-0.2, 0.05, 0, 0])
    ray = np.array([[[0.4, 0.3, 1.0]]])
    project = cv2.fisheye.projectPoints if distortion == "equidistant" else cv2.projectPoints
    spot = project(ray, np.zeros(3), np.zeros(3), k.copy(), d)[0].ravel()
    raw = cv2.circle(np.zeros((480, 640), np.uint8), (round(spot[0]), round(spot[1])), 3, 255, -1)
    model = replace(LEFT, k=tuple(k.ravel()), r=tuple(np.eye(3).ravel()), d=tuple(d), distortion_model=distortion)
    np.testing.assert_allclose(np.argwhere(rectified(raw, model, "left") > 128).mean(0), (390, 520), atol=1)
    with pytest.raises(StereoError, match="R in the left camera_info"):
        rectified(raw, replace(model, r=(0,) * 9), "left")


def result(**options):
    camera = StereoCamera(3, 1, 100, 100, 1, 0, 2, cx_right=3)
    disparity = np.float32([[18, 0.5, 7]])
    valid = np.array([[True, True, False]])
    frame = Frame(
        0.5, 0.6, 0.01, disparity, disparity, valid, np.where(valid, 200 / (disparity + 2), np.float32("nan"))
    )
    view = RGB[:1, :3].copy()
    pair = PreparedPair(view, view, Geometry(camera), (view, view))
    return Result(7, "eye", pair, frame, Settings(), NodeSettings(**options))


def test_the_disparity_image_follows_stereo_image_proc():
    sent = result().message("disparity", make)
    assert (sent.f, sent.t, sent.min_disparity, sent.max_disparity) == (100, 2, 2, 129)
    assert pixels_of(sent.image, "f4").tolist() == [[20, 2.5, 1]]


def test_millimetres_never_wrap_around():
    assert pixels_of(result(depth_encoding="16UC1").message("depth/image", make), "u2").tolist() == [[10_000, 0, 0]]


@pytest.mark.parametrize(
    ("colour", "tight", "step"), [(True, True, 16), (True, False, 32), (False, True, 12), (False, False, 16)]
)
def test_clouds_have_stereo_image_procs_layouts(colour, tight, step):
    cloud = result(use_color=colour, avoid_point_cloud_padding=tight).message("points2", make)
    layout = {"names": [f.name for f in cloud.fields], "offsets": [f.offset for f in cloud.fields], "itemsize": step}
    points = cloud.data.view(np.dtype(layout | {"formats": ["<f4", "<f4", "<f4", "<u4"][: 3 + colour]}))
    assert cloud.point_step == step and np.isnan(points["x"][2])
    assert points[0].tolist() == pytest.approx((-0.1, 0, 10, 0xC87828)[: 3 + colour])
