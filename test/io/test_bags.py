import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from rosbags import rosbag2

from support.frames import CAMERA, scene
from uq_perception import PerceptionError
from uq_perception.io.bags.reader import TYPES, Bag
from uq_perception.io.bags.topics import Topics
from uq_perception.io.bags.writer import new_bag, write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sample import Sample
from uq_perception.io.sources import open_source

DEPTH_M = np.tile(np.arange(320, dtype=np.float32), (96, 1))
SAMPLES = [Sample(str(n), scene(n), replace(CAMERA, fx=200 + n), depth_m=DEPTH_M) for n in range(4)]


def read(path, topic=None, **flags):
    return list(open_source(path, CameraFlags(**flags), Topics(topic)))


def assert_whole(path):
    for ours, theirs in zip(read(path), SAMPLES, strict=True):
        assert ours.camera == theirs.camera
        np.testing.assert_array_equal(ours.rgb, theirs.rgb)
        np.testing.assert_array_equal(ours.depth_m, DEPTH_M)


def records(path):
    with Bag(path) as bag:
        return list(bag.records(bag.kinds))


def rewrite(messages, path, storage="SQLITE3", compression="NONE"):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {record.topic: record.kind for record in messages}
        ends = {
            topic: writer.add_connection(topic, kind, typestore=TYPES)
            for topic, kind in kinds.items()
        }
        for record in messages:
            writer.write(ends[record.topic], record.time_ns, record.cdr)
    return path


def edit_metadata(bag, change):
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    change(metadata["rosbag2_bagfile_information"])
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))


@pytest.fixture
def bag(tmp_path):
    write_samples(SAMPLES, tmp_path / "my bag")
    return tmp_path / "my bag"


def test_our_bag_opens_by_folder_or_by_file(bag):
    for path in (bag, bag / "metadata.yaml", bag / "my bag.db3"):
        assert_whole(path)


@pytest.mark.parametrize(
    "form", [("MCAP", "NONE"), ("MCAP", "STORAGE"), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE")]
)
def test_every_storage_and_compression(bag, tmp_path, form):
    assert_whole(rewrite(records(bag), tmp_path / "other", *form))


def test_a_split_bag(bag, tmp_path):
    messages = records(bag)
    rewrite(messages[:7], tmp_path / "a"), rewrite(messages[7:], tmp_path / "b")
    whole = rewrite(messages, tmp_path / "whole")
    (whole / "whole.db3").unlink()
    for part in "ab":
        shutil.copy(tmp_path / part / f"{part}.db3", whole)
    edit_metadata(whole, lambda info: info.update(relative_file_paths=["a.db3", "b.db3"]))
    assert_whole(whole)


def test_metadata_whose_qos_differs_from_the_storage_loses_nothing(bag):
    def all_latched(info):
        topics = [entry["topic_metadata"] for entry in info["topics_with_message_count"]]
        for topic in topics:
            topic["offered_qos_profiles"] = topics[0]["offered_qos_profiles"]

    edit_metadata(bag, all_latched)
    assert_whole(bag)


def test_a_bag_of_a_later_format_is_refused(bag):
    edit_metadata(bag, lambda info: info["custom_data"].update(uq_perception_format="2"))
    for path in (bag, bag / "my bag.db3"):
        with pytest.raises(PerceptionError, match="format version 2, which is unknown"):
            read(path)


def test_several_cameras_are_listed(bag, tmp_path):
    messages = records(bag)
    rear = [
        r._replace(topic=r.topic.replace("camera/", "rear/"))
        for r in messages
        if r.topic.startswith("/camera/")
    ]
    both = rewrite(messages + rear[:2], tmp_path / "both")
    with pytest.raises(PerceptionError, match="--image-topic: /camera/image, /rear/image"):
        read(both)
    assert [sample.camera for sample in read(both, "rear/image")] == [CAMERA]


def test_our_bags_have_the_form_that_humble_reads(bag):
    info = yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (info["storage_identifier"], info["custom_data"]) == (
        "sqlite3",
        {"uq_perception_format": "1"},
    )
    offers = {
        entry["topic_metadata"]["name"]: entry["topic_metadata"]["offered_qos_profiles"]
        for entry in info["topics_with_message_count"]
    }
    assert all(isinstance(offer, str) for offer in offers.values())
    assert yaml.safe_load(offers["/tf_static"])[0]["durability"] == 1  # transient local, by number


def test_an_interrupted_write_leaves_nothing_and_a_bag_is_never_overwritten(bag, tmp_path):
    def interrupted():
        yield SAMPLES[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_samples(interrupted(), tmp_path / "half")
    with pytest.raises(PerceptionError, match="already exists"), new_bag(bag):
        pass
    assert list(tmp_path.iterdir()) == [bag]
    assert_whole(bag)


@pytest.mark.parametrize("name", ["aruco_marker", "fiducial_board_611"])
def test_real_ros1_bags(data, name):
    source = open_source(data / "bags" / f"{name}.bag", CameraFlags())
    samples = list(source)
    assert len(samples) == len(source) > 0
    assert all(sample.camera.fx > 100 and sample.rgb.std() > 10 for sample in samples)
