"""`download`, against a server on loopback with archives in the publishers' layouts."""

import io
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from support.datasets import write_muad
from uq_perception.io import download
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source

pytestmark = pytest.mark.download

DRIVE = "2011_09_26/2011_09_26_drive_0013_sync"
SYNC = "/2011_09_26_drive_0013/2011_09_26_drive_0013_sync.zip"
PICTURES = [np.random.default_rng(n).bytes(100_000) for n in range(9)]


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def kitti(**more):
    files = {f"{DRIVE}/image_02/timestamps.txt": "stamps"}
    for number in reversed(range(9)):
        for name in "image_00/data/{}.png", "image_02/data/{}.png", "velodyne_points/data/{}.bin":
            files[f"{DRIVE}/{name.format(f'{number:010d}')}"] = PICTURES[number]
        files[f"{DRIVE}/oxts/data/{number:010d}.txt"] = "speed"
    calibration = zipped({"2011_09_26/calib_cam_to_cam.txt": "P"})
    return {"/2011_09_26_calib.zip": calibration, SYNC: zipped(files | more)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.tokens.add(self.headers["Authorization"])
        if (data := server.archives.get(self.path)) is None:
            return self.send_error(404)
        first, last = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"]).groups()
        start = int(first) if first else max(0, len(data) - int(last))
        part = data[start : int(last) + 1 if first and last else None]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part[: max(0, server.cut_after - server.sent)])
        server.sent += len(part)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.archives, server.sent, server.cut_after, server.tokens = kitti(), 0, 10**9, set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(cli, server, tmp_path):
    def run(name="kitti", **expected):
        flags = "--out", tmp_path / "out", "--frames", 3, "--mirror", server.url
        return cli("download", name, *flags, **expected)

    return run


def pictures_in(out):
    return [path.read_bytes() for path in sorted((out / DRIVE / "image_02/data").iterdir())]


def test_it_shows_the_terms_and_fetches_only_the_first_frames(fetch, server, tmp_path):
    text = fetch()
    assert text.index("CC BY-NC-SA") < text.index(f"wrote {tmp_path}/out/{DRIVE}")
    assert pictures_in(tmp_path / "out") == PICTURES[:3]
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 2 + 3 * 3
    assert server.sent < len(server.archives[SYNC]) / 3


def test_a_download_that_was_cut_off_goes_on(fetch, server, tmp_path):
    server.cut_after = 310_000
    fetch(fails="The same command goes on from here")
    assert pictures_in(tmp_path / "out") == PICTURES[:2]
    server.sent, server.cut_after = 0, 10**9
    fetch()
    assert pictures_in(tmp_path / "out") == PICTURES[:3]
    assert server.sent < 500_000


def test_no_member_lands_outside_its_folder(fetch, server, tmp_path):
    names = f"../../{DRIVE}/oxts/data/0.txt", f"{DRIVE}/oxts/data/../../../../../1.txt"
    server.archives = kitti(**dict.fromkeys(names, "text"))
    fetch()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert not list(tmp_path.rglob("1.txt"))


def test_what_is_wrong_is_named_and_no_file_is_lost(fetch, server, tmp_path, monkeypatch):
    fetch("muad", fails="404")
    server.archives[SYNC] = server.archives[SYNC].replace(PICTURES[1][:99], bytes(99))
    fetch(fails="Bad CRC")
    assert pictures_in(tmp_path / "out") == PICTURES[:1]
    mine = tmp_path / "out" / DRIVE / "image_02/timestamps.txt"
    mine.write_text("my own stamps")
    fetch(fails="is another file")
    assert mine.read_text() == "my own stamps"
    monkeypatch.setattr(download, "MAX_FILE_BYTES", 0)
    fetch(fails="is over")
    server.archives["/2011_09_26_calib.zip"] = zipped({"readme.txt": ""})
    fetch(fails="its layout has changed")


@pytest.mark.muad
def test_muad_opens_with_its_depth_and_only_its_publisher_gets_the_token(
    fetch, server, tmp_path, monkeypatch
):
    blank = np.zeros((32, 64, 3), np.uint8)
    frames = [(blank + n, np.full((32, 64), 10.0 + n), blank[..., 0]) for n in range(5)]
    split = write_muad(tmp_path / "packed" / "val", frames)
    for name, suffix in (("/val.zip", "png"), ("/val_depth.zip", "exr")):
        paths = split.rglob(f"*.{suffix}")
        server.archives[name] = zipped(
            {str(p.relative_to(split.parent)): p.read_bytes() for p in paths}
        )
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert "non-commercial" in fetch("muad")
    samples = open_source(tmp_path / "out" / "val", CameraFlags())
    assert [(s.rgb.max(), round(s.depth_m.mean())) for s in samples] == [(0, 10), (1, 11), (2, 12)]
    assert server.tokens == {None}
    download.download(download.SAMPLES["muad"]._replace(address=server.url), tmp_path / "out", 1)
    assert server.tokens == {None, "Bearer secret"}
