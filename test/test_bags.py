"""Reading bags as robots leave them, and `replay` and `pack`."""

import json
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import yaml
from bag_files import PERIOD, START, as_png, edited, read_all, recording, write_ros1, write_ros2
from walls import wall

from stereo_confidence_ros import StereoError
from stereo_confidence_ros.bags.pairs import BagRequest, open_pairs
from stereo_confidence_ros.bags.records import Record, typestore
from stereo_confidence_ros.bags.topics import find_stereo_topics
from stereo_confidence_ros.bags.writing import make
from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.streams.decoding import decode, pixels_of, stamp_of
from stereo_confidence_ros.streams.messages import IMAGE, header
from stereo_confidence_ros.streams.results import TOPICS

ENTRIES = recording(12)
STAMPS = [START + number * PERIOD for number in range(12)]
LEFT_VIEWS = [decode(message) for topic, _, message in ENTRIES if topic == "/rig/left/image_rect"]


def split(path, entries):
    """In eleven files, whose names do not sort in the order of time, and with pairs torn between them."""
    path.mkdir()
    for number, first in enumerate(range(0, len(entries), 6)):
        part = write_ros2(path.with_name(f"part_{number}"), entries[first : first + 6])
        shutil.move(part / f"part_{number}.mcap", path)
    (path / "metadata.yaml").touch()
    return path


KINDS = {
    "mcap": write_ros2,
    "mcap of zstd chunks": partial(write_ros2, compression="STORAGE"),
    "sqlite3": partial(write_ros2, storage="SQLITE3"),
    "compressed messages": partial(write_ros2, storage="SQLITE3", compression="MESSAGE"),
    "compressed file": partial(write_ros2, compression="FILE"),
    "ros1": write_ros1,
    "ros1 of lz4 chunks": partial(write_ros1, compression="LZ4"),
    "bare file": lambda path, entries: next(write_ros2(path, entries).glob("*.mcap")),
    "split": split,
    "png": lambda path, entries: write_ros2(path, edited(entries, "image_rect", as_png)),
}


def pairs_in(path):
    with open_pairs(path, BagRequest()) as source:
        return list(source.events()), source.notes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_bag_gives_every_pair(tmp_path, kind):
    pairs, notes = pairs_in(KINDS[kind](tmp_path / "my bag é", ENTRIES))
    assert [stamp_of(pair.images[1]) for pair in pairs] == STAMPS
    assert not notes
    np.testing.assert_array_equal([decode(pair.images[0]) for pair in pairs], LEFT_VIEWS)
    assert pairs[0].models[1].p[3] == -30


@pytest.mark.parametrize("zeros", [0, 100_000])
@pytest.mark.parametrize("kind", list(KINDS)[:7])
def test_a_recording_that_lost_power_gives_its_readable_pairs_and_says_where_it_ended(tmp_path, kind, zeros):
    path = KINDS[kind](tmp_path / "bag", ENTRIES)
    for metadata in tmp_path.glob("*/metadata.yaml"):
        metadata.unlink()
    (file,) = contents(tmp_path)
    whole = file.read_bytes()
    file.write_bytes(whole[: int(0.72 * len(whole))] + bytes(zeros))
    before = contents(tmp_path)
    pairs, notes = pairs_in(path)
    # 72% is 8.6 pairs. Compressed data are readable in blocks only.
    fewest = 8 if kind in ("mcap", "sqlite3", "ros1") else 6
    assert fewest <= len(pairs) <= 8
    np.testing.assert_array_equal([decode(pair.images[0]) for pair in pairs], LEFT_VIEWS[: len(pairs)])
    assert "cut off" in notes[0]
    assert any(f" 0.{tenths}0 s" in notes[0] for tenths in (len(pairs) - 1, len(pairs)))
    assert contents(tmp_path) == before


def test_a_missing_part_of_a_split_recording_is_named(tmp_path):
    metadata = write_ros2(tmp_path / "bag", ENTRIES) / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("- bag.mcap", "- bag.mcap\n  - bag_1.mcap"))
    assert pairs_in(tmp_path / "bag")[1] == ["bag_1.mcap is missing from the recording"]


def test_messages_that_are_only_in_the_write_ahead_log_are_read_and_nothing_is_touched(tmp_path):
    live = sqlite3.connect(write_ros2(tmp_path / "live", ENTRIES, "SQLITE3") / "live.db3", isolation_level=None)
    late = live.execute("SELECT * FROM messages WHERE id > 30").fetchall()
    live.executescript("DELETE FROM messages WHERE id > 30; VACUUM; PRAGMA journal_mode = WAL")
    live.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late)
    shutil.copytree(tmp_path / "live", tmp_path / "bag", ignore=shutil.ignore_patterns("*.yaml", "*-shm"))
    live.close()
    before = contents(tmp_path)
    pairs, notes = pairs_in(tmp_path / "bag")
    assert len(pairs) == 12
    assert "ends at 1.10 s" in notes[0]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("log", [b"", bytes(32), b"not a log" * 1000], ids=["empty", "zeros", "junk"])
@pytest.mark.parametrize("journal_mode", ["WAL", "DELETE"])
def test_a_log_without_messages_stays_as_it_is(tmp_path, journal_mode, log):
    database = write_ros2(tmp_path / "bag", ENTRIES, "SQLITE3") / "bag.db3"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")
    database.with_name("bag.db3-wal").write_bytes(log)
    before = contents(tmp_path)
    pairs, _ = pairs_in(tmp_path / "bag")
    assert len(pairs) == 12
    assert contents(tmp_path) == before


def test_a_log_beside_an_empty_database_stays_as_it_is(tmp_path):
    (tmp_path / "bag.db3").touch()
    (tmp_path / "bag.db3-wal").write_bytes(b"the only copy")
    before = contents(tmp_path)
    with pytest.raises(StereoError, match="no readable message"):
        pairs_in(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["ros1", "mcap", "split"])
def test_one_bag_per_camera_gives_every_pair(tmp_path, kind):
    entries = recording(100, sample=wall(32, 16))  # more pairs than the pairing queue holds
    for side in ("left", "right"):
        own = [entry for entry in entries if side in entry[0]]
        if kind == "split":
            write_ros1(tmp_path / f"{side}_0", own[:150])
            write_ros1(tmp_path / f"{side}_1", own[150:])
        else:
            KINDS[kind](tmp_path / side, own)
    pairs, notes = pairs_in(tmp_path)
    assert [stamp_of(pair.images[0]) for pair in pairs] == [START + number * PERIOD for number in range(100)]
    assert not notes


def test_a_folder_of_bags_from_different_times_is_not_one_recording(tmp_path):
    write_ros2(tmp_path / "monday", ENTRIES[:11])
    write_ros2(tmp_path / "tuesday", ENTRIES[21:])
    with pytest.raises(StereoError, match=r"different times.*monday"):
        pairs_in(tmp_path)


def test_a_realsense_image_with_trailing_depth_units_is_read():
    image = next(message for topic, _, message in ENTRIES if topic == "/rig/left/image_rect")
    data = bytes(typestore().cdr_to_ros1(typestore().serialize_cdr(image, IMAGE), IMAGE))
    record = Record("/image/data", IMAGE, 0, data + struct.pack("<f", 0.001), ros1=True)
    np.testing.assert_array_equal(decode(record.message()), LEFT_VIEWS[0])
    for damaged in (data[:-4], data + bytes(8)):
        with pytest.raises(StereoError, match="damaged"):
            record._replace(data=damaged).message()


@pytest.mark.parametrize(
    ("topics", "left"),
    [
        ("/a/left/image_raw /a/right/image_raw /a/left/image_rect /a/right/image_rect /a/depth", "/a/left/image_rect"),
        ("/d/infra1/image_rect_raw /d/infra2/image_rect_raw /d/color/image_raw", "/d/infra1/image_rect_raw"),
        ("cam0/image_raw cam1/image_raw", "cam0/image_raw"),
        ("/depth_cam/left/im /depth_cam/right/im /left/depth/image /right/depth/image", "/depth_cam/left/im"),
    ],
)
def test_the_stereo_topics_are_found(topics, left):
    assert find_stereo_topics(dict.fromkeys(topics.split(), IMAGE)).images[0] == left


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        ("/f/left/i /f/right/i /b/left/i /b/right/i", "--left /b/left/i --right /b/right/i; --left /f/left/i"),
        ("/one /two", "among /one, /two"),
        ("/left/i", "only image topic is /left/i"),
    ],
)
def test_other_bags_are_told_their_candidates(topics, message):
    with pytest.raises(StereoError, match=message):
        find_stereo_topics(dict.fromkeys(topics.split(), IMAGE))


def replay(bag, out, *flags):
    return main(["replay", str(bag), "--out", str(out), "--disparity-range", "64", *map(str, flags)])


@pytest.mark.parametrize(("kind", "out"), [("ros1", "out"), ("sqlite3", "out.mcap"), ("mcap", "out.db3")])
def test_replay_writes_every_topic_with_its_stamp_and_the_transforms(tmp_path, kind, out):
    assert replay(KINDS[kind](tmp_path / "bag", ENTRIES), tmp_path / out, "--outputs", "all") == 0
    found = read_all(tmp_path / out)
    assert set(found) == {"/tf", "/tf_static", *(f"/rig/{topic}" for topic in TOPICS)}
    assert all([stamp_of(message) for message in found[f"/rig/{topic}"]] == STAMPS for topic in TOPICS)
    assert [stamp_of(message.transforms[0]) for message in found["/tf"]] == STAMPS
    assert np.nanmedian(pixels_of(found["/rig/depth/image"][-1], "f4")) == pytest.approx(1.5, rel=0.01)


def test_a_window_keeps_what_was_sent_once_before_it_and_has_a_video(tmp_path):
    once = [entry for entry in ENTRIES if "info" not in entry[0] or entry[1] < STAMPS[1]]
    flags = ("--start", 0.45, "--duration", 0.4, "--outputs", "depth/image", "--video", tmp_path / "v.avi")
    assert replay(write_ros2(tmp_path / "bag", once), tmp_path / "out", *flags) == 0
    found = read_all(tmp_path / "out")
    assert [stamp_of(message) for message in found["/rig/depth/image"]] == STAMPS[5:9]
    assert len(found["/tf_static"]) == 1
    listed = yaml.safe_load((tmp_path / "out/metadata.yaml").read_text())["rosbag2_bagfile_information"]
    static = listed["topics_with_message_count"][0]["topic_metadata"]
    assert yaml.safe_load(static["offered_qos_profiles"])[0]["durability"] == 1  # transient local, as tf2 asks
    assert cv2.VideoCapture(str(tmp_path / "v.avi")).get(cv2.CAP_PROP_FRAME_COUNT) == 4


def test_a_missing_calibration_is_named_and_files_stand_in_for_it(tmp_path, capsys):
    uncalibrated = edited(ENTRIES, "info", lambda *_: None)
    raw = edited(uncalibrated, "rect", lambda topic, image: (topic.replace("rect", "raw"), image))
    bag = write_ros2(tmp_path / "bag", raw)
    files = [tmp_path / "left.yaml", tmp_path / "right.yaml"]
    assert replay(bag, tmp_path / "out") == 1
    assert "/rig/left/camera_info" in capsys.readouterr().err
    k = [300, 0, 128, 0, 300, 64, 0, 0, 1]
    for file, tx in zip(files, (0, -60), strict=True):
        matrices = {
            "camera": k,
            "rectification": np.eye(3).ravel().tolist(),
            "projection": [*k[:3], tx, *k[3:6], 0, *k[6:], 0],
        }
        fields = {f"{name}_matrix": {"data": values} for name, values in matrices.items()}
        file.write_text(json.dumps(fields | {"image_width": 256, "image_height": 128}))
    assert replay(bag, tmp_path / "out", "--calibration", *files) == 0
    assert "rectified" in capsys.readouterr().out
    depth = pixels_of(read_all(tmp_path / "out")["/rig/depth/image"][0], "f4")
    assert np.nanmedian(depth) == pytest.approx(3, rel=0.01)


def test_skewed_stamps_get_their_cure_and_a_damaged_image_costs_one_pair(tmp_path, capsys):
    def later(topic, image):
        stamp = stamp_of(image)
        step = 0 if stamp == STAMPS[3] else image.step
        return topic, replace(image, header=header(make, stamp + 10**7, "eye"), step=step)

    bag = write_ros2(tmp_path / "bag", edited(ENTRIES, "right/image", later))
    assert replay(bag, tmp_path / "out") == 1
    assert "+10.0 ms" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]
    assert replay(bag, tmp_path / "out", "--approximate-sync") == 0
    assert "1 skipped" in capsys.readouterr().err
    assert len(read_all(tmp_path / "out")["/rig/disparity"]) == 11


@pytest.mark.parametrize("out", ["bag", "bag/bag.mcap", "bag/more.mcap", "link", "other"])
def test_no_flag_lets_replay_write_into_a_recording(tmp_path, out):
    bag = write_ros2(tmp_path / "bag", ENTRIES[:6])
    (tmp_path / "link").symlink_to(bag)
    shutil.copytree(bag, tmp_path / "other")
    before = contents(tmp_path)
    assert replay(bag, tmp_path / out, "--overwrite") == 1
    assert contents(tmp_path) == before


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_replay_leaves_no_bag(tmp_path, ending):
    bag = write_ros2(tmp_path / "bag", recording(200))
    command = [sys.executable, "-m", "stereo_confidence_ros", "replay", bag, "--out", tmp_path / "out"]
    with subprocess.Popen(command) as process:
        while not any(file.stat().st_size > 1e6 for file in tmp_path.glob(".partial*/out/*.mcap")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(ending)
    assert not (tmp_path / "out").exists()
    assert list(tmp_path.rglob("metadata.yaml")) == [bag / "metadata.yaml"]
    if ending != signal.SIGKILL:
        assert process.returncode == 128 + ending
        assert list(tmp_path.iterdir()) == [bag]


def test_pack_writes_a_folder_of_pairs_as_a_bag(tmp_path):
    for side in ("left", "right"):
        (tmp_path / "pairs" / side).mkdir(parents=True)
        for number in (9, 10):
            cv2.imwrite(str(tmp_path / f"pairs/{side}/{number}.png"), getattr(wall(), side)[..., 0] + number)
    (tmp_path / "pairs/calib.txt").write_text(
        "P0: 300 0 128 0 0 300 64 0 0 0 1 0\nP1: 300 0 128 -30 0 300 64 0 0 0 1 0"
    )
    assert main(["pack", str(tmp_path / "pairs"), "--out", str(tmp_path / "bag"), "--rate", "4"]) == 0
    (first, second), _ = pairs_in(tmp_path / "bag")
    assert second.time - first.time == 0.25e9
    assert second.models[1].p[3] == -30
    np.testing.assert_array_equal(decode(second.images[1]), wall().right[..., 0] + 10)
