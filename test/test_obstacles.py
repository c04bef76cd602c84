from dataclasses import replace

import numpy as np
import pytest
from drive import CAMERA, NOISE, TEXTURE, pair_at
from scene_measures import obstacles

from stereo_confidence_ros import Frame, Rejection, Settings, StereoPipeline
from stereo_confidence_ros.frame import ON_REQUEST, OUTPUTS
from stereo_confidence_ros.streams.obstacles import Marker, Obstacles

SETTINGS = Settings(disparity_range=48, device="cpu")
SHAPE = (CAMERA.height, CAMERA.width)
WALL = 18  # pixels of disparity, which is 2.9 m
BOX = np.s_[60:100, 200:240]
IMAGE = NOISE.integers(0, 256, (CAMERA.height, 2 * CAMERA.width), np.uint8)


def scene_of(disparity):
    """A frame that is sure of everything, and the left view. Both views show IMAGE at these disparities."""
    rows, columns = np.indices(SHAPE)
    left = IMAGE[rows, columns - disparity.astype(int)]
    frame = Frame(
        0.9,
        1,
        0,
        disparity,
        np.ones(SHAPE, np.float32),
        rejection=np.zeros(SHAPE, np.uint8),
        uncorrected=disparity.copy(),
        wide_range=np.full((SHAPE[0] // 4, SHAPE[1] // 4), np.nan, np.float32),
        aligned_right=IMAGE[:, : CAMERA.width].copy(),
    )
    return frame, left


def wall_with(region, disparity):
    disparities = np.full(SHAPE, WALL, np.float32)
    disparities[region] = disparity
    return disparities


def clouds_of(frame, left, **changes):
    return Obstacles(frame, left, CAMERA, replace(SETTINGS, **changes), 0.05)


def disparities_of(points):
    return set(CAMERA.disparity_at(points[:, 2]).round().tolist())


def test_speckles_and_flying_pixels_go_and_a_thin_pole_stays():
    disparity = wall_with(np.s_[:, 201:203], 40)
    disparity[:, 200] = 30
    disparity[50:54, 50:54] = 45
    points = clouds_of(*scene_of(disparity)).trusted
    assert disparities_of(points) == {WALL, 40}
    assert len(np.unique(np.floor(points.astype(float) / 0.05), axis=0)) == len(points) < disparity.size / 15


@pytest.mark.parametrize(
    ("name", "value"),
    [("confidence", 0.94), ("uncorrected", np.nan), ("uncorrected", 35), ("rejection", Rejection.UNSEEN)],
)
def test_a_point_is_trusted_only_if_it_is_sure_and_both_cameras_saw_it(name, value):
    frame, left = scene_of(wall_with(BOX, 40))
    assert disparities_of(clouds_of(frame, left).trusted) == {WALL, 40}
    getattr(frame, name)[BOX] = value
    assert disparities_of(clouds_of(frame, left).trusted) == {WALL}


def doubted_box():
    """The network took the box for the wall and doubts it, but the matcher saw it."""
    frame, left = scene_of(wall_with(BOX, 40))
    frame.disparity[BOX] = WALL
    frame.confidence[BOX] = 0.3
    frame.rejection[BOX] = Rejection.UNCERTAIN
    return frame, left


def test_a_doubtful_object_marks_from_its_second_frame_and_a_trusted_one_at_once():
    marker = Marker()
    assert disparities_of(marker(clouds_of(*doubted_box()))) == {WALL}
    clouds = clouds_of(*doubted_box())
    assert disparities_of(marker(clouds)) == {WALL, 40} and disparities_of(clouds.trusted) == {WALL}
    assert disparities_of(Marker()(clouds_of(*scene_of(wall_with(BOX, 40))))) == {WALL, 40}


@pytest.mark.parametrize(("disparity", "confidence", "marks"), [(WALL, 0.3, False), (45, 0.3, False), (45, 0.7, True)])
def test_a_few_pixels_before_everything_else_mark_only_if_the_network_expects_them(disparity, confidence, marks):
    frame, left = scene_of(wall_with(BOX, 45))
    frame.disparity[BOX] = disparity
    frame.confidence[BOX] = confidence
    frame.rejection[BOX] = Rejection.UNCERTAIN
    frame.uncorrected[BOX] = np.nan
    frame.uncorrected[80, 220:222] = 45
    assert bool(len(clouds_of(frame, left).doubtful)) == marks


def test_a_doubtful_match_on_which_the_views_disagree_never_marks():
    frame, left = doubted_box()
    left[BOX] = left[BOX][::-1, ::-1]
    assert not len(clouds_of(frame, left).doubtful)


def test_what_is_nearer_than_min_depth_marks_there_and_clears_nothing():
    frame, left = scene_of(wall_with(BOX, 40))
    frame.rejection[BOX] = Rejection.TOO_NEAR
    clouds = clouds_of(frame, left, min_depth=2)
    assert disparities_of(clouds.trusted) == {WALL}
    assert Marker()(clouds)[:, 2].min() == pytest.approx(2)


@pytest.fixture(scope="module")
def pipeline():
    return StereoPipeline(SETTINGS)


def frames_of(pipeline, make_views, count=1, camera=CAMERA, **changes):
    pipeline = pipeline.with_settings(replace(SETTINGS, **changes))
    pipeline.forget_rig()
    shots = [make_views() for _ in range(count)]
    return [(pipeline(left, right, camera, OUTPUTS + ON_REQUEST), left) for left, right in shots]


def test_a_thing_nearer_than_the_range_marks_where_it_is(pipeline):
    def views():
        left, right = pair_at(0)
        left[70:170, 200:280] = right[70:170, 110:190] = TEXTURE[:100, :80].clip(0, 255)
        return left, right

    marker = Marker()
    for frame, left in frames_of(pipeline, views, 2):
        clouds = clouds_of(frame, left)
        marked = marker(clouds)
    assert not frame.withholds_clouds and max(disparities_of(clouds.trusted)) < 48
    assert marked[:, 2].min() == pytest.approx(CAMERA.depth_at(90), rel=0.03)


def covered(share):
    left, right = pair_at(0)
    right[round((1 - share) * CAMERA.height) :] = 20
    return left, right


def flat_wall():
    return IMAGE[:, : CAMERA.width].copy(), IMAGE[:, WALL : WALL + CAMERA.width].copy()


@pytest.mark.parametrize(
    ("views", "options", "cause"),
    [
        (lambda: covered(0.9), {}, "covered lens"),
        (flat_wall, {"min_depth": 4}, "nearer than min_depth"),
        (flat_wall, {"camera": replace(CAMERA, cx_right=CAMERA.cx - WALL)}, "cx"),
    ],
)
def test_a_cloud_that_would_look_like_free_space_is_withheld(pipeline, views, options, cause):
    ((frame, _),) = frames_of(pipeline, views, **options)
    assert frame.withholds_clouds and cause in frame.health[0].message


def test_space_that_was_seen_to_be_free_gives_an_empty_cloud(pipeline):
    ((frame, left),) = frames_of(pipeline, flat_wall, max_depth=2)
    assert not frame.health and frame.depth_share < 0.01 < 0.8 < frame.kept_share
    assert not len(clouds_of(frame, left, max_depth=2).trusted)


def test_a_large_region_that_stays_unseen_is_reported(pipeline):
    frames = [frame for frame, _ in frames_of(pipeline, lambda: covered(0.5), 10)]
    assert not frames[0].health and not frames[-1].withholds_clouds
    assert "mostly at the bottom" in frames[-1].health[0].message


def test_generated_scenes_get_far_fewer_phantom_cells_than_from_sgbm():
    counts = obstacles(StereoPipeline(Settings(disparity_range=64, device="cpu")), scenes=24)
    assert counts["obstacles"]["phantom cells"] <= counts["sgbm"]["phantom cells"] / 4
    unnoticed = counts["obstacles"]["missed"] - counts["obstacles"]["of those, in withheld frames"]
    assert unnoticed <= counts["sgbm"]["missed"] + 3
