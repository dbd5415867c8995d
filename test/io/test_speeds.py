"""Every kind of input gives its frames their speed."""

import shutil
from dataclasses import replace

import pytest

from support.datasets import write_image
from uq_perception.errors import PerceptionError
from uq_perception.io.bags.reader import TYPES, Bag, Record
from uq_perception.io.bags.topics import Topics
from uq_perception.io.bags.writer import new_bag, write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source

TWIST = "geometry_msgs/msg/TwistStamped"


def speeds(path, topic=None):
    return [s.speed_m_s for s in open_source(path, CameraFlags(), Topics(odometry=topic))]


@pytest.fixture
def bag(street, tmp_path):
    samples = [replace(s, speed_m_s=v) for s, v in zip(street, (7.0, -2.0), strict=True)]
    write_samples(samples, tmp_path / "bag")
    return tmp_path / "bag"


def as_twists(bag, out, topics):
    with Bag(bag) as source, new_bag(out) as copy:
        for record in source.records(source.kinds):
            if record.topic != "/odometry":
                copy.write(record)
                continue
            twist = TYPES.types[TWIST](record.message().header, record.message().twist.twist)
            for topic in topics:
                cdr = bytes(TYPES.serialize_cdr(twist, TWIST))
                copy.write(Record(topic, TWIST, record.time_ns, cdr))
    return out


def test_a_bags_odometry_is_found_by_type_unless_refused(bag):
    assert speeds(bag) == [7, -2]
    assert speeds(bag, "none") == [None, None]
    with pytest.raises(PerceptionError, match="on /wheels; it has /odometry"):
        speeds(bag, "/wheels")


def test_a_twist_serves_but_a_command_does_not_and_two_need_a_choice(bag, tmp_path, caplog):
    assert speeds(as_twists(bag, tmp_path / "one", ["/cmd_vel", "/gps/vel"])) == [7, -2]
    two = as_twists(bag, tmp_path / "two", ["/gps/vel", "/wheels"])
    assert speeds(two) == [None, None]
    assert "--odometry-topic names one of /gps/vel, /wheels" in caplog.text
    assert speeds(two, "wheels") == [7, -2]


def test_kittis_oxts_gives_the_speed(drive, tmp_path, caplog):
    assert all(11 < speed < 13 for speed in speeds(drive))
    copy = shutil.copytree(drive.parent, tmp_path / "day") / drive.name
    min((copy / "oxts" / "data").iterdir()).write_text("49.0 8.4")
    assert speeds(copy) == speeds(drive)[1:]
    assert "not a line of OXTS" in caplog.text


@pytest.mark.parametrize("form", ["1 0 0 0 0 1 0 0 0 0 1 {}", '"[1,0,0,0, 0,1,0,0, 0,0,1,{}]"'])
def test_an_index_gives_the_speed_along_each_drives_poses(street, tmp_path, form):
    write_image(tmp_path / "a.png", street[0].rgb)
    places = ("a", 1, 0), ("b", 1, 50), ("a", 1.2, 1), ("b", 1.2, 52), ("c", 1, 0)
    rows = ["image,drive,stamp,pose"]
    rows += [f"a.png,{drive},{stamp_s},{form.format(z_m)}" for drive, stamp_s, z_m in places]
    (tmp_path / "index.csv").write_text("\n".join(rows))
    assert speeds(tmp_path) == [5, 10, 5, 10, None]
    (tmp_path / "index.csv").write_text("image,pose\na.png,1 2 3")
    with pytest.raises(PerceptionError, match="line 2: pose must be 12 numbers"):
        speeds(tmp_path)
