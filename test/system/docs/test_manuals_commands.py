"""Runs what the manual and the help texts say to type, on stand-ins for the user's files."""

import os
import re
import shlex
import shutil
import subprocess
import textwrap
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from support import needs
from support.datasets import write_index
from support.manual import PAGES, ROOT, blocks, prose, quoted
from support.videos import write_video
from system.release.interface import launch_arguments
from uq_perception.cli.main import main
from uq_perception.cli.parser import COMMANDS, command_line
from uq_perception.geometry.camera import resized
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.io.bags.writer import write_samples
from uq_perception.learning.train import cache
from uq_perception.model import folder
from uq_perception.model.manifest import write_manifest
from uq_perception.tools.demo.street import open_street

pytestmark = pytest.mark.torch

OURS = ("uq-perception", ".venv/bin/uq-perception", "ros2 run uq_perception uq-perception")
TRAINING = ("train", "distil", "compare", "fit")
NEEDS = {"demo": "ros", "replay": "ros", "build-engine": "tensorrt"}
SIZE = (208, 64)


def lines_of(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [" ".join(line.split(" #")[0].split()) for line in lines if line.strip()]


def scripts():
    """Each block of shell, each whole command in a sentence, and each help text's example."""
    for page in PAGES:
        for number, block in enumerate(blocks(page, "sh")):
            yield f"{page.stem}-{number}", lines_of(block)
        inline = [c for c in quoted(prose(page)) if re.match(r"make demo I|\.venv/bin/uq\S+ ", c)]
        yield f"{page.stem}-inline", inline
    (commands,) = command_line()._subparsers._group_actions
    for name in COMMANDS:
        yield f"help-{name}", lines_of(commands.choices[name].format_help().split("example:")[1])


def as_ours(line):
    """The arguments of `uq-perception` that a line comes to, if any."""
    if line.startswith("make demo INPUT="):
        given = dict(word.split("=", 1) for word in shlex.split(line)[2:])
        return f"demo {given['INPUT']} {given.get('ARGS', '')}"
    return next((line[len(start) :] for start in OURS if line.startswith(f"{start} ")), None)


def runs_here(line):
    """The rest never end, take minutes or need other machines, and are only parsed here."""
    return line.split()[0] not in ("node", "benchmark", "download") and "--ray" not in line


SCRIPTS = dict(scripts())
TYPED = {name: [*filter(None, map(as_ours, lines))] for name, lines in SCRIPTS.items()}
RUN = {name: found for name, lines in TYPED.items() if (found := [*filter(runs_here, lines)])}
LINES = {line for lines in SCRIPTS.values() for line in lines}


@pytest.fixture(scope="module")
def files(tmp_path_factory, tiny_model):
    """Maps each name that the manual uses to a stand-in."""
    home = tmp_path_factory.mktemp("user")
    (big,) = open_street(1)
    one = replace(
        big,
        rgb=resize_image(big.rgb, SIZE),
        depth_m=big.depth_m[:: big.rgb.shape[0] // SIZE[1], :: big.rgb.shape[1] // SIZE[0]][
            : SIZE[1], : SIZE[0]
        ].copy(),
        camera=resized(big.camera, image_size(big.rgb), SIZE),
        sky=None,
        label_ids=None,
        anomaly=None,
    )
    drive = [replace(one, name=str(n), stamp_ns=(10 + n) * 10**8) for n in range(10)]
    write_samples(drive[:2], home / "short")
    write_samples(drive, home / "long", compress=True)
    (mcap,) = (home / "long").glob("*.mcap")
    write_video(home / "my.mp4", [0, 100])
    base = folder.ModelFolder(shutil.copytree(folder.DEFAULT_MODEL, home / "base"))
    write_manifest(base.manifest.changed(has_default_weights=False), base.path / "manifest.json")
    (home / "cutouts").mkdir()
    cv2.imwrite(str(home / "cutouts/a.png"), np.dstack([255 * np.tri(16, dtype=np.uint8)] * 4))
    return {
        r"data/cutouts": home / "cutouts",
        r"model_0\.2\.0": home / "base",
        r"labelled/\w+": home / "set",
        r"my\.mp4": home / "my.mp4",
        r"my_bag|kitti/.*_sync": home / "short",
        r"kitti/eigen_test\.txt": home / "set",
        r".*\.mcap|fleet/?": mcap,
        r"data/\w+|my_training_set": write_index(home / "set", drive[:1]),
        r"camera\.yaml": ROOT / "config" / "example_camera.yaml",
        "uq_model": tiny_model,
        "base|trained": base.path,
    }


def provide(name, files):
    for pattern, source in files.items():
        if re.fullmatch(pattern, name) and not Path(name).exists():
            target = Path(name, source.name) if name.startswith("fleet") else Path(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)


class ReachedTraining(BaseException):
    pass


def stop(*_, **__):
    raise ReachedTraining


@pytest.mark.slow
@pytest.mark.parametrize("name", RUN)
def test_a_command_runs(name, files, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache.ViewCache, "encode", stop)
    monkeypatch.setattr("uq_perception.learning.train.plan.require_drives", stop)
    monkeypatch.setattr("uq_perception.learning.fit.fit._depth_net", stop)
    for line in RUN[name]:
        command, *words = arguments = words_of(line)
        needs.require(NEEDS.get(command, "torch"))
        for flag, word in zip(arguments, words, strict=False):
            if flag != "--out":
                provide(word, files)
        if command in TRAINING:
            with pytest.raises(ReachedTraining):
                assert not main(arguments)
            continue
        with monkeypatch.context() as patch:
            patch.setattr(folder, "DEFAULT_MODEL", tiny_model)
            if command == "--version":
                with pytest.raises(SystemExit, match="0"):
                    main(arguments)
                continue
            assert main(arguments) == 0
        out = words[words.index("--out") + 1] if "--out" in words else "out"
        assert any(Path(out).iterdir())


def words_of(line):
    """As a shell would split it, with one file for each pattern, and no home but this folder."""
    line = line.replace("*", "one").replace("~/", "")
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {line}"], text=True)
    return words.splitlines()


def test_every_command_parses():
    lines = [line for found in TYPED.values() for line in found if "--version" not in line]
    parsed = [command_line().parse_args(words_of(line.split("--ros-args")[0])) for line in lines]
    assert {arguments.command for arguments in parsed} == COMMANDS.keys()


def test_launch_files_take_the_arguments_that_are_shown():
    declared = launch_arguments(ROOT / "launch")
    declared["replay.launch.py"] += declared["perception.launch.py"]  # which it includes
    lines = [line.split()[3:] for line in LINES if line.startswith("ros2 launch uq_perception")]
    assert {file for file, *_ in lines} == declared.keys()
    for file, *given in lines:
        assert {word.split(":=")[0] for word in given} <= set(declared[file])


def test_make_knows_every_target():
    lines = [line.replace("src/uq_perception", ".") for line in LINES if line.startswith("make ")]
    assert len(lines) > 3
    for line in lines:
        dry_run = [*shlex.split(line), "--dry-run"]
        subprocess.run(dry_run, cwd=ROOT, env={"PATH": os.environ["PATH"]}, check=True)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_the_python_runs(page, tiny_model, kitti_sized, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folder, "DEFAULT_MODEL", tiny_model)
    names = {"rgb": kitti_sized}
    exec(textwrap.dedent("".join(blocks(page, "python"))), names)
    lower, upper = np.asarray(names["lower"]), np.asarray(names["upper"])
    bounded = np.isfinite(upper)  # sky has no bounds
    assert bounded.mean() > 0.5
    assert (lower[bounded] < upper[bounded]).all()


@pytest.fixture
def kitti_sized(street):
    return resize_image(street[0].rgb, (1242, 375))
