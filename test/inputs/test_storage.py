"""A bag gives the same pictures however it was stored, and what is whole of it after a crash."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin

from displace_ros.errors import FrameError, InputError
from displace_ros.inputs.recordings import open_recording
from displace_ros.inputs.storage import blocks
from displace_ros.params import RecognizerParams
from streams import MOUNT, MS, driven, tf
from support import SMALL, TYPES, camera_info, image, odometry, tf_static

NOISE = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)


def picture(index):
    return np.roll(NOISE, index) ^ np.uint8(index % 256)


def messages(numbers=range(12)):
    yield 0, "/tf_static", tf_static("base_link", "camera", MOUNT)
    for index in numbers:
        ms = 1000 + 500 * index
        yield ms * MS, "/camera_info", camera_info(SMALL, ms * MS)
        yield ms * MS, "/tf", tf("odom", "base_link", driven(ms), ms)
        yield ms * MS + 1, "/image", image(picture(index), "mono8", ms * MS)


def cdr(message):
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def as_ros1(message):
    return bytes(TYPES.cdr_to_ros1(cdr(message), message.__msgtype__))


def write(writer, timed, serialize):
    with writer:
        connections = {}
        for time_ns, topic, message in timed:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=TYPES)
            writer.write(connections[topic], time_ns, serialize(message))


def ros1(folder, timed, compression=None):
    folder.mkdir()
    writer = rosbag1.Writer(folder / "run.bag")
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    write(writer, timed, as_ros1)


def ros2(folder, timed, storage, mode=None):
    writer = rosbag2.Writer(folder, version=8, storage_plugin=StoragePlugin[storage])
    if mode:
        writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    write(writer, timed, cdr)


def mcap(folder, timed, encoding="cdr", schema="ros2msg", compression="NONE", **options):
    folder.mkdir()
    with (folder / "run.mcap").open("wb") as file:
        writer, channels = McapWriter(file, 50_000, CompressionType[compression], **options), {}
        writer.start()
        for time_ns, topic, message in timed:
            if topic not in channels:
                kind = writer.register_schema(message.__msgtype__.replace("/msg/", "/"), schema, b"")
                channels[topic] = writer.register_channel(topic, encoding, kind)
            writer.add_message(channels[topic], time_ns, (as_ros1 if schema == "ros1msg" else cdr)(message), time_ns)
        writer.finish()


FORMS = {
    "ros1": ros1,
    "ros1 lz4": partial(ros1, compression="LZ4"),
    "ros1 bz2": partial(ros1, compression="BZ2"),
    **{
        f"{storage} {mode or 'plain'}".lower(): partial(ros2, storage=storage, mode=mode)
        for storage in ("MCAP", "SQLITE3")
        for mode in (None, "FILE", "MESSAGE")
    },
    "mcap zstd chunks": partial(mcap, compression="ZSTD"),
    "mcap lz4 chunks": partial(mcap, compression="LZ4"),
    "mcap unchunked": partial(mcap, use_chunking=False),
    "mcap of ros1": partial(mcap, encoding="ros1", schema="ros1msg"),
    "mcap of ros1 labelled cdr": partial(mcap, schema="ros1msg"),
}


def data_file(folder):
    (path,) = (path for path in folder.iterdir() if path.name != "metadata.yaml")
    return path


def numbers_in(path):
    """Which pictures come, each checked with its companions; None for one that is lost."""
    recording, found = open_recording(path, RecognizerParams()), []
    for frame in list(recording):
        try:
            got, ms = frame.load(), frame.stamp_ns // MS
        except FrameError:
            found.append(None)
            continue
        found.append((ms - 1000) // 500)
        assert np.array_equal(got.image, picture(found[-1])) and got.camera == SMALL.resized(160, 120)
        np.testing.assert_allclose(got.odom_T_camera, driven(ms) @ MOUNT, atol=1e-9)
    assert len(recording) == len(found)
    return found


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_as_a_folder_or_a_file_and_left_as_it_was(tmp_path, form, caplog):
    FORMS[form](tmp_path / "bag", messages())
    folder = (tmp_path / "bag").rename(tmp_path / "a bag?#")
    assert numbers_in(folder) == list(range(12))
    (folder / "metadata.yaml").unlink(missing_ok=True)
    assert numbers_in(folder) == numbers_in(data_file(folder)) == list(range(12))
    assert data_file(folder) and not caplog.text


@pytest.mark.parametrize("form", FORMS)
def test_a_bag_that_is_cut_short_gives_its_whole_pictures_and_says_so(tmp_path, form, caplog):
    FORMS[form](tmp_path / "bag", messages(range(20)))
    path = data_file(tmp_path / "bag")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    found = [number for number in numbers_in(tmp_path / "bag") if number is not None]
    assert found == list(range(len(found))) and 10 <= len(found) < 20 and caplog.text.count("cut short") == 1


def test_a_ros1_recorder_that_was_killed_leaves_a_chunk_with_no_size(tmp_path):
    ros1(tmp_path / "bag", messages(range(2)))
    data = bytearray(data_file(tmp_path / "bag").read_bytes())
    index = data.index(b"index_pos=") + 10
    end = int.from_bytes(data[index : index + 8], "little")
    data[index : index + 8] = bytes(8)
    size = data.index(b"size=") + 9  # The last field of the chunk's header, and then the length of its data.
    data[size - 4 : size + 4] = bytes(8)
    (tmp_path / "run.bag.active").write_bytes(data[:end])
    assert numbers_in(tmp_path / "run.bag.active") == [0, 1]


def test_a_killed_recorders_write_ahead_log_is_read(tmp_path):
    ros2(tmp_path / "bag", messages(), "SQLITE3")
    with closing(sqlite3.connect(data_file(tmp_path / "bag"), isolation_level=None)) as database:
        last = database.execute("SELECT * FROM messages ORDER BY id DESC").fetchone()
        database.execute("DELETE FROM messages WHERE id = ?", last[:1])
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", last)
        shutil.copytree(tmp_path / "bag", tmp_path / "crashed")
    assert numbers_in(tmp_path / "crashed") == list(range(12))


def test_a_damaged_chunk_costs_only_its_own_pictures(tmp_path, caplog):
    mcap(tmp_path / "bag", messages())
    path = data_file(tmp_path / "bag")
    path.write_bytes(path.read_bytes().replace(picture(4).tobytes(), NOISE.tobytes()))
    assert numbers_in(path) == [0, 1, 2, *range(6, 12), None, None, None] and "checksum" in caplog.text


@pytest.mark.parametrize("form", ["ros1", "mcap file", "sqlite3 plain"])
def test_a_split_bag_is_one_recording_even_with_an_empty_last_file(tmp_path, form, caplog):
    (folder := tmp_path / "split").mkdir()
    for part in (2, 9, 10):
        FORMS[form](tmp_path / str(part), list(messages([part]))[part > 2 :])
        path = data_file(tmp_path / str(part))
        path.rename(folder / f"run_{part}{''.join(path.suffixes)}")
    (folder / "run_11.mcap").touch()
    assert numbers_in(folder) == [2, 9, 10] and "run_11.mcap: it is empty" in caplog.text
    (folder / "other.mcap").touch()
    with pytest.raises(InputError, match=r"several bags: other\.mcap, run_2"):
        numbers_in(folder)


@pytest.mark.parametrize("form", ["ros1", "mcap zstd chunks", "mcap unchunked", "sqlite3 plain"])
def test_a_bag_that_was_written_topic_by_topic_is_played_by_time(tmp_path, form):
    FORMS[form](tmp_path / "bag", sorted(messages(range(70)), key=lambda timed: timed[1]))
    assert numbers_in(tmp_path / "bag") == list(range(70))


@pytest.mark.parametrize("form", ["ros1", "mcap zstd chunks", "sqlite3 plain"])
def test_memory_does_not_grow_with_a_bags_length(tmp_path, form, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50_000)  # So that even the short bag has many.
    fast, peaks = odometry(np.eye(4), 0), []
    for length in (2, 30, 300):
        others = [(index, "/gt", fast) for index in range(5 * length)]
        FORMS[form](tmp_path / str(length), [*others, *messages(range(length))])
        tracemalloc.start()
        assert sum(1 for _ in open_recording(tmp_path / str(length), RecognizerParams())) == length
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


def test_a_stray_message_of_another_type_on_a_topic_is_passed_over(tmp_path):
    (folder := tmp_path / "split").mkdir()
    for part, timed in enumerate((messages(range(3)), [(10**10, "/image", tf_static("a", "b", MOUNT))])):
        mcap(tmp_path / str(part), timed)
        data_file(tmp_path / str(part)).rename(folder / f"run_{part}.mcap")
    assert numbers_in(folder) == [0, 1, 2]


def test_a_message_that_cannot_be_parsed_keeps_its_number(tmp_path):
    def serialize(message):
        return cdr(message)[: 30 if getattr(message, "step", 1) == 0 else None]

    timed = list(messages(range(3)))
    timed[6] = (*timed[6][:2], replace(timed[6][2], step=0))
    write(rosbag2.Writer(tmp_path / "bag", version=8), timed, serialize)
    assert numbers_in(tmp_path / "bag") == [0, None, 2]


def test_a_chunk_past_the_limit_is_not_unpacked(tmp_path, monkeypatch, caplog):
    mcap(tmp_path / "bag", [(0, "/image", image(np.zeros((2000, 2000), np.uint8), "mono8"))], compression="ZSTD")
    monkeypatch.setattr(blocks, "MAX_BYTES", 100_000)
    assert numbers_in(tmp_path / "bag") == [None] and "unpacks to more than 100,000 bytes" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.mcap", b"", "it is empty"),
        ("a.bag", b"version https://git-lfs", "it is not MCAP, SQLite or a ROS 1 bag"),
        ("a.db3", b"SQLite format 3\0" + bytes(200), "not a database"),
        ("a.mcap", b"\x89MCAP0\r\n\1", "it has no messages"),
        ("metadata.yaml", b"", r"no \.mcap or \.db3 file"),
    ],
)
def test_what_is_no_bag_is_refused_by_name(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=said):
        open_recording(tmp_path / name, RecognizerParams())
