"""stereo_node as a process of its own, over real DDS."""

import itertools
from dataclasses import is_dataclass, replace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from bag_files import read_all, recording, write_ros2
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.serialization import serialize_message
from ros_rig import ERROR, RAW, WALL, depth_of, running, values_of, with_raw_calibration
from walls import wall, with_noise

from stereo_confidence_ros import Settings, StereoPipeline
from stereo_confidence_ros.bags.records import typestore
from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.rig.health import SIDES
from stereo_confidence_ros.streams.decoding import decode, pixels_of, stamp_of
from stereo_confidence_ros.streams.results import COSTMAP_TOPICS, TOPICS


@pytest.fixture(scope="module")
def shared_rig():
    with running() as rig:
        rig.listen(*TOPICS)
        yield rig


@pytest.fixture
def rig(shared_rig):
    shared_rig.open_camera()
    shared_rig.until(lambda: depth_of(shared_rig) == pytest.approx(1.5, rel=0.02))
    return shared_rig


def test_every_topic_carries_the_pipelines_result(rig, motorcycle):
    received = rig.outputs(list(TOPICS), lambda: rig.send(with_noise(WALL)))
    assert {message.header.frame_id for message in received.values()} == {"eye"}
    rig.set("frozen_after", 0.0)
    received = rig.outputs(list(TOPICS), lambda: rig.send(motorcycle))
    rig.set("frozen_after", 1.0)
    frame = StereoPipeline(Settings(disparity_range=64, device="cpu"))(
        motorcycle.left, motorcycle.right, motorcycle.camera
    )
    np.testing.assert_allclose(pixels_of(received["confidence"], "f4"), frame.confidence, atol=1e-4)
    depth = pixels_of(received["depth/image"], "f4")
    disparity = received["disparity"]
    truth = 994.978 * 0.193001 / (motorcycle.truth + 31.086)
    assert np.nanmedian(np.abs(depth / truth - 1)) < 0.02
    values = pixels_of(disparity.image, "f4")
    np.testing.assert_array_equal(values >= disparity.min_disparity, np.isfinite(depth))
    np.testing.assert_allclose(
        (disparity.f * disparity.t / values)[np.isfinite(depth)], depth[np.isfinite(depth)], rtol=1e-4
    )
    assert rig.log().count("does not look like an optical frame") == 1
    assert "working range: 0.48 m to 15.0 m" in rig.log()


def test_a_driver_may_restart_as_best_effort_with_a_latched_calibration(rig):
    rig.open_camera(qos_profile_sensor_data, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL))
    rig.send(
        replace(WALL, camera=replace(WALL.camera, baseline=0.2)),
        stamp=5,
        edit=lambda sent: [sent.pop(f"{s}/image_rect") for s in ("left", "right")],
    )
    rig.until(lambda: depth_of(rig, replace(WALL, camera=None)) == pytest.approx(3, rel=0.02))


def test_size_and_calibration_may_change_in_mid_stream(rig):
    rig.until(lambda: depth_of(rig, wall(202, 90, 10)) == pytest.approx(3, rel=0.03))


def test_skewed_stamps_are_named_with_the_cure(rig):
    def later(sent):
        stamp = stamp_of(sent["right/image_rect"]) + 10_000_000
        sent["right/image_rect"].header = type(sent["right/image_rect"].header)()
        sent["right/image_rect"].header.stamp.sec, sent["right/image_rect"].header.stamp.nanosec = divmod(stamp, 10**9)

    assert "approximate_sync" in rig.diagnosis("+10.0 ms", lambda: rig.send(WALL, edit=later)).message
    with running({"approximate_sync": True}) as other:  # and two rigs run side by side
        other.listen("depth/image")
        other.open_camera()
        assert depth_of(other, edit=later) == pytest.approx(1.5, rel=0.02)
        assert depth_of(rig) == pytest.approx(1.5, rel=0.02)


def test_a_missing_input_is_named(rig):
    rig.node.destroy_publisher(rig.publishers.pop("right/image_rect"))
    status = rig.diagnosis("nothing publishes", lambda: rig.send(WALL, edit=lambda sent: sent.pop("right/image_rect")))
    assert f"{rig.namespace}/right/image_rect" in status.message
    assert status.level == ERROR


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [("height", 999, "cut short"), ("encoding", "32FC3", "32FC3"), ("width", 99, "same size")],
)
def test_a_damaged_pair_is_dropped_and_the_next_works(rig, field, value, cause):
    status = rig.diagnosis(
        cause, lambda: rig.send(WALL, edit=lambda sent: setattr(sent["left/image_rect"], field, value))
    )
    assert int(values_of(status)["dropped_damaged"]) > 0
    assert depth_of(rig) == pytest.approx(1.5, rel=0.02)


def test_a_zero_baseline_withholds_depth_but_not_disparity(rig):
    def flatten(sent):
        sent["right/camera_info"].p[3] = 0.0

    rig.diagnosis("Tx", lambda: rig.send(with_noise(WALL), edit=flatten))
    received = rig.outputs(["disparity", "confidence"], lambda: rig.send(with_noise(WALL), edit=flatten))
    assert np.median(pixels_of(received["disparity"].image, "f4")) == pytest.approx(20, abs=0.3)
    assert stamp_of(received["disparity"]) not in map(stamp_of, rig.received["depth/image"])


def test_an_implausible_baseline_gives_no_depth_until_it_is_confirmed(rig):
    wide = replace(WALL, camera=replace(WALL.camera, baseline=10))
    assert rig.diagnosis("centimetres", lambda: rig.send(with_noise(wide))).level == ERROR
    received = rig.outputs(["disparity"], lambda: rig.send(with_noise(wide)))
    assert stamp_of(received["disparity"]) not in map(stamp_of, rig.received["depth/image"])
    assert rig.set("baseline", 2).successful  # an integer, as `ros2 param set` sends it
    assert depth_of(rig, wide) == pytest.approx(30, rel=0.02)
    assert rig.set("baseline", 0).successful


def test_raw_images_on_the_rectified_topics_name_the_setting(rig):
    status = rig.diagnosis("Set rectify to true", lambda: rig.send(RAW, edit=with_raw_calibration))
    assert status.level == ERROR


def test_a_calibration_below_the_images_is_found(rig):
    rig.open_camera(names={f"{side}/camera_info": f"{side}/image_rect/camera_info" for side in SIDES})
    wider = replace(WALL, camera=replace(WALL.camera, baseline=0.2))
    rig.until(lambda: depth_of(rig, wider) == pytest.approx(3, rel=0.02))


def test_images_lost_in_best_effort_transport_are_reported_with_the_cure(rig):
    def lose_every_other(sent):
        if next(losing):
            del sent["left/image_rect"], sent["right/image_rect"]

    losing = itertools.cycle([False, True])
    rig.open_camera(qos_profile_sensor_data)
    status = rig.diagnosis("are lost", lambda: rig.send(with_noise(WALL), edit=lose_every_other))
    assert "large_images.xml" in status.message


def test_obstacles_are_withheld_while_blind(rig):
    covered = replace(WALL, right=np.full_like(WALL.right, 5))
    assert rig.diagnosis("blind: The right image is dark", lambda: rig.send(with_noise(covered))).level == ERROR
    blind = rig.outputs(["depth/image"], lambda: rig.send(with_noise(covered)))["depth/image"]
    assert np.isnan(pixels_of(blind, "f4")).all()
    assert rig.outputs(["obstacles"], lambda: rig.send(with_noise(WALL)))["obstacles"].width > 100
    assert stamp_of(blind) not in map(stamp_of, rig.received["obstacles"])


def test_a_rig_that_freezes_is_blind(rig):
    for _ in range(6):
        depth_of(rig)
    assert rig.diagnosis("Both cameras are frozen", lambda: rig.send(WALL)).level == ERROR


def test_stale_pairs_are_dropped_and_another_clock_is_served(rig):
    status = rig.diagnosis("stale pairs", lambda: rig.send(with_noise(WALL), rig.now() - 2 * 10**9))
    assert int(values_of(status)["dropped_stale"]) > 0
    rig.diagnosis("use_sim_time", lambda: rig.send(with_noise(WALL), rig.now() - 1000 * 10**9))
    rig.outputs(["depth/image", "obstacles"], lambda: rig.send(with_noise(WALL), rig.now() - 2000 * 10**9))


def assert_depth_without_clouds(rig, send):
    stamps = {stamp_of(rig.outputs(["depth/image"], send)["depth/image"]) for _ in range(3)}
    rig.outputs(COSTMAP_TOPICS, lambda: rig.send(with_noise(WALL)))
    assert not stamps & {stamp_of(cloud) for topic in COSTMAP_TOPICS for cloud in rig.received[topic]}


def test_a_lag_that_lasts_gets_depth_but_no_clouds(rig):
    def send_late():
        return rig.send(with_noise(WALL), rig.now() - 2 * 10**9)

    rig.diagnosis("no clouds: The pairs arrive 2.", send_late)
    assert_depth_without_clouds(rig, send_late)


def test_a_camera_that_is_frozen_from_the_start_feeds_no_costmap():
    with running() as rig:
        rig.listen("depth/image", *COSTMAP_TOPICS)
        rig.open_camera()
        assert rig.diagnosis("never changed", lambda: rig.send(WALL)).level == ERROR
        assert_depth_without_clouds(rig, lambda: rig.send(WALL))


def test_a_flood_drops_old_pairs_and_serves_the_newest(rig):
    large = wall(1024, 512)

    def flood():
        pairs = [with_noise(large) for _ in range(5)]
        return [rig.send(pair) for pair in pairs][-1]

    before = int(values_of(rig.diagnosis(""))["dropped_busy"])
    rig.outputs(["depth/image"], flood)
    rig.until(lambda: int(values_of(rig.statuses[-1])["dropped_busy"]) > before, flood)


def test_parameters_change_live_and_a_refused_one_changes_nothing(rig):
    assert rig.set("max_depth", 1.0).successful
    refused = rig.set("min_depth", 2.0)
    assert not refused.successful and "max_depth" in refused.reason
    assert not rig.set("disparity_range", 100).successful and not rig.set("matcher", "sgm_paper").successful
    values = rig.call(
        GetParameters, "get_parameters", GetParameters.Request(names=["min_depth", "disparity_range"])
    ).values
    assert (values[0].double_value, values[1].integer_value) == (0, 64)
    rig.until(
        lambda: (
            (
                pixels_of(rig.outputs(["depth/rejection"], lambda: rig.send(with_noise(WALL)))["depth/rejection"], "u1")
                == 4
            ).mean()
            > 0.5
        )
    )
    assert rig.set("max_depth", 0.0).successful and rig.set("disparity_range", 128).successful
    rig.until(lambda: rig.outputs(["disparity"], lambda: rig.send(with_noise(WALL)))["disparity"].max_disparity == 127)
    assert rig.set("disparity_range", 64).successful
    budget = rig.call(
        DescribeParameters, "describe_parameters", DescribeParameters.Request(names=["error_budget"])
    ).descriptors[0]
    assert "wrong pixels" in budget.description and budget.floating_point_range[0].to_value == 1


def test_replay_writes_what_the_live_node_publishes(rig, motorcycle, tmp_path):
    # Doubtful marks depend on the frame before, so both get the same pair twice.
    entries = recording(2, sample=motorcycle)
    views = {}
    for side in SIDES:
        first, second = (message for topic, _, message in entries if f"{side}/image" in topic)
        second.data = first.data
        views[side] = decode(first)
    bag = write_ros2(tmp_path / "bag", entries)
    out = tmp_path / "out"
    assert main(["replay", str(bag), "--out", str(out), "--outputs", "all", "--disparity-range", "64"]) == 0
    rig.set("frozen_after", 0.0)
    for _ in range(2):
        live = rig.outputs(list(TOPICS), lambda: rig.send(replace(motorcycle, **views)))
    rig.set("frozen_after", 1.0)
    replayed = read_all(out)
    for topic, message in live.items():
        _, offline = replayed[f"/rig/{topic}"]
        assert_same_but_for_stamps(typestore().deserialize_cdr(serialize_message(message), TOPICS[topic].type), offline)


def assert_same_but_for_stamps(one, other):
    if is_dataclass(one):
        for name in vars(one).keys() - {"stamp"}:
            assert_same_but_for_stamps(getattr(one, name), getattr(other, name))
    elif isinstance(one, list):
        assert list(map(vars, one)) == list(map(vars, other))
    else:
        np.testing.assert_array_equal(one, other)
