"""Video in files, and a packet to a message in bags."""

import numpy as np
import pytest

from support.recordings import MS, defined, header, lens, opened, packed, record, stamps_ms
from support.videos import packets, shows, write_video
from uq_perception import PerceptionError
from uq_perception.io.bags import pictures
from uq_perception.io.bags.kinds import FIELDS
from uq_perception.io.messages.video import FFMPEG_PACKET, FOXGLOVE_VIDEO
from uq_perception.io.recording import Span

TEN_HZ = range(0, 1200, 100)


def as_ffmpeg(ms, data, codec):
    kind = defined(FFMPEG_PACKET, *FIELDS[FFMPEG_PACKET])
    data = np.frombuffer(data, np.uint8)
    return kind(header(ms), 320, 96, f"{codec};yuv420p;bgr8;bgr8", ms, 0, False, data)


def as_foxglove(ms, data, codec):
    kind = defined(FOXGLOVE_VIDEO, *FIELDS[FOXGLOVE_VIDEO])
    return kind(header(ms).stamp, "eye", np.frombuffer(data, np.uint8), codec)


def video_bag(path, sent, wrap=packed, codec="h264"):
    messages = [("/cam/video", wrap(*packet, codec), 100 * n) for n, packet in enumerate(sent)]
    return record(path, [("/cam/camera_info", lens()), *messages])


def numbers_shown(recording, first_ms=None):
    """Checks that each frame has the picture that goes with its stamp."""
    samples = list(recording)
    times_ms = [s.stamp_ns // MS - first_ms for s in samples] if first_ms else stamps_ms(samples)
    assert all(shows(s.rgb, ms // 100) for s, ms in zip(samples, times_ms, strict=True))
    return [ms // 100 for ms in times_ms]


@pytest.mark.parametrize(
    ("wrap", "encoder", "codec", "name"),
    [
        (packed, "libx264", "h264", "bag"),
        (packed, "libx265", "H265", "ros1.bag"),
        (as_ffmpeg, "libx264", "libx264", "bag"),
        (as_ffmpeg, "libx265", "hevc_nvenc", "ros1.bag"),
        (as_foxglove, "libx264", "h264", "ros1.bag"),
        (as_foxglove, "libvpx-vp9", "vp9", "bag"),
    ],
)
def test_every_kind_of_packet(tmp_path, wrap, encoder, codec, name):
    bag = video_bag(tmp_path / name, packets(6, encoder), wrap, codec)
    assert numbers_shown(opened(bag)) == list(range(6))


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize("stamped", ["frames", "packets"])
def test_frames_that_are_sent_out_of_order_get_their_own_stamps(tmp_path, encoder, stamped):
    sent = packets(12, encoder, key_every=6, b_frames=2)
    assert sorted(sent) != sent
    if stamped == "packets":
        sent = [(ms, data) for ms, (_, data) in zip(TEN_HZ, sent, strict=True)]
    bag = video_bag(tmp_path / "bag", sent, codec=encoder)
    assert numbers_shown(opened(bag)) == list(range(12))


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_a_recording_that_starts_between_key_frames(tmp_path, encoder):
    recording = opened(video_bag(tmp_path / "bag", packets(8, encoder)[2:], codec=encoder))
    assert numbers_shown(recording) == [4, 5, 6, 7]
    assert recording.skips.skipped == 2


@pytest.mark.parametrize(("encoder", "kept"), [("libx264", 0), ("libx264", 0.5), ("libx265", 0)])
def test_nothing_that_builds_on_a_damaged_packet_is_given(tmp_path, encoder, kept):
    sent = packets(12, encoder)
    sent[5] = 500, sent[5][1][: int(kept * len(sent[5][1]))]
    bag = video_bag(tmp_path / "bag", sent, codec=encoder)
    assert numbers_shown(opened(bag)) == [0, 1, 2, 3, 4, 8, 9, 10, 11]


@pytest.mark.parametrize("lead", [2, 5, 300])
def test_a_span_of_packets_is_decoded_from_its_key_frame(tmp_path, monkeypatch, lead):
    monkeypatch.setattr(pictures, "LEAD_PACKETS", lead)
    bag = video_bag(tmp_path / "bag", packets(12))
    assert numbers_shown(opened(bag, span=Span(0.7, 0.5, 0.2))) == [7, 9, 11]


@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        *((f"a.{suffix}", "libx264") for suffix in ("mp4", "MOV", "mkv", "ts", "h264", "flv")),
        *((f"a.{suffix}", "libx265") for suffix in ("mp4", "ts", "hevc")),
        ("a#b?c:%d.webm", "libvpx-vp9"),
    ],
)
def test_every_container_whole_and_in_part(tmp_path, name, encoder):
    path = write_video(tmp_path / name, TEN_HZ, encoder, key_every=6, b_frames=2)
    assert numbers_shown(opened(path), 1000) == list(range(12))
    assert numbers_shown(opened(path, span=Span(0.7, 0.5, 0.2)), 1000) == [7, 9, 11]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_frames_keep_their_uneven_times(tmp_path, name):
    samples = opened(write_video(tmp_path / name, [0, 100, 900, 933, 1500], b_frames=2))
    assert np.diff([sample.stamp_ns // MS for sample in samples]).tolist() == [100, 800, 33, 567]


@pytest.mark.parametrize("turns", [1, 2, -1])
def test_a_phones_video_is_turned_upright(tmp_path, turns):
    (sample,) = opened(write_video(tmp_path / "a.mp4", [0], turn_deg=90 * turns))
    assert shows(np.rot90(sample.rgb, -turns), 0)


def test_a_dashcam_that_lost_its_power(tmp_path):
    for name in ("a.ts", "a.mp4"):
        data = write_video(tmp_path / name, TEN_HZ).read_bytes()
        (tmp_path / name).write_bytes(data[: len(data) * 6 // 10])
    assert numbers_shown(opened(tmp_path / "a.ts"), 1000)[:5] == list(range(5))
    with pytest.raises(PerceptionError, match=r"a\.mp4 is damaged"):
        opened(tmp_path / "a.mp4")


def test_a_playlist_under_a_videos_name_is_not_followed(tmp_path):
    write_video(tmp_path / "real.ts", [0])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile real.ts\n")
    with pytest.raises(PerceptionError, match="not a video"):
        opened(tmp_path / "a.mp4")
