"""Reading what `mine` wrote, and running it as a process that a test can watch."""

import csv
import subprocess
import sys
import time

from uq_perception.tools.mine.records import RECORD


def table(folder, name="frames.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def start(*arguments, **options):
    command = [sys.executable, "-m", "uq_perception", "mine", *map(str, arguments)]
    return subprocess.Popen(command, **options)


def frames_done(out):
    return sum(path.stat().st_size for path in out.glob("*/*.records")) // RECORD.itemsize


def wait_for_frames(process, out, count):
    deadline = time.monotonic() + 120
    while frames_done(out) < count:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)
