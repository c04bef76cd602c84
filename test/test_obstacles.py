import numpy as np
from scene_measures import CAMERA, obstacles

from stereo_confidence_ros import Frame, Rejection, Settings, StereoPipeline
from stereo_confidence_ros.streams.obstacles import Obstacles


def clouds_of(depth, confidence=1.0, uncorrected=np.nan, **settings):
    confidence = np.broadcast_to(np.float32(confidence), depth.shape)
    rejection = np.uint8(confidence < 0.9) * Rejection.UNCERTAIN
    disparity, own = (CAMERA.fx * CAMERA.baseline / each for each in np.broadcast_arrays(depth, uncorrected))
    frame = Frame(0.9, 1, 0, disparity, confidence, rejection=rejection, uncorrected=own)
    return Obstacles(frame, CAMERA, Settings(**settings), 0.05)


def test_speckles_and_flying_pixels_go_and_a_thin_pole_stays():
    depth = np.full((CAMERA.height, CAMERA.width), 2.92, np.float32)
    depth[50:54, 50:54] = 0.7
    depth[:, 201:203], depth[:, 203] = 1.02, 1.9
    points = clouds_of(depth).trusted
    assert set(points[:, 2].round(2).astype(float).round(2)) == {1.02, 2.92}
    assert len(np.unique(np.floor(points / np.float32(0.05)), axis=0)) == len(points) < depth.size / 30
    assert clouds_of(depth, 0.1).marked().shape == (0, 3)


def test_a_doubtful_object_is_marked_but_never_trusted():
    depth, confidence = np.full((2, CAMERA.height, CAMERA.width), [[[2.92]], [[1.0]]], np.float32)
    depth[50:90, 50:90], confidence[50:90, 50:90] = 1.02, 0.6
    confidence[200:210, 300:310] = 0.6  # a part of the wall, which is marked anyway
    clouds = clouds_of(depth, confidence)
    trusted, likely = clouds.trusted, clouds.likely
    assert trusted[:, 2].min() > 2.9 and 1 <= len(likely) <= 4 and likely[:, 2].max() < 1.1
    assert not any(
        len(clouds_of(depth, confidence, **each).likely) for each in ({"min_depth": 1.5}, {"min_confidence": 0.7})
    )


def test_a_wire_that_only_the_matcher_saw_is_marked_but_a_speck_is_not():
    depth, own = np.full((2, CAMERA.height, CAMERA.width), [[[2.92]], [[np.nan]]], np.float32)
    own[100:140, 230], own[10:12, 10:12] = 1.02, 1.5
    clouds = clouds_of(depth, uncorrected=own)
    assert clouds.trusted[:, 2].min() > 2.9 and len(clouds.likely) and np.allclose(clouds.likely[:, 2], 1.02)
    assert not len(clouds_of(depth, uncorrected=own, min_depth=1.2).likely)


def test_generated_scenes_get_far_fewer_phantom_cells_than_from_sgbm():
    counts = obstacles(StereoPipeline(Settings(disparity_range=64, device="cpu")), scenes=24)
    assert counts["obstacles"]["phantom cells"] <= counts["sgbm"]["phantom cells"] / 2.5
    assert counts["obstacles"]["missed"] <= counts["obstacles"]["objects"] / 8
