import numpy as np
from scene_measures import CAMERA, obstacles

from stereo_confidence_ros import Settings, StereoPipeline
from stereo_confidence_ros.streams.obstacles import obstacle_points


def test_speckles_and_flying_pixels_go_and_a_thin_pole_stays():
    depth = np.full((CAMERA.height, CAMERA.width), 2.92, np.float32)
    depth[50:54, 50:54] = 0.7
    depth[:, 201:203], depth[:, 203] = 1.02, 1.9
    points = obstacle_points(depth, CAMERA, 0.05)
    assert set(points[:, 2].round(2).astype(float).round(2)) == {1.02, 2.92}
    assert len(np.unique(np.floor(points / np.float32(0.05)), axis=0)) == len(points) < depth.size / 30
    assert obstacle_points(depth * np.nan, CAMERA, 0.05).shape == (0, 3)


def test_generated_scenes_get_far_fewer_phantom_cells_than_from_sgbm():
    counts = obstacles(StereoPipeline(Settings(disparity_range=64, device="cpu")), scenes=8)
    assert counts["obstacles"]["phantom cells"] <= counts["sgbm"]["phantom cells"] / 4
    assert counts["obstacles"]["missed"] <= counts["obstacles"]["objects"] / 3
