"""Running a command in a process of its own, and reading the bag that it wrote."""

import subprocess
import sys
from collections import defaultdict

from uq_perception.io.bags.reader import Bag


def run(*arguments, status=0):
    command = [sys.executable, "-m", "uq_perception", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == status, result.stderr
    return result.stderr


def messages_of(path):
    """A result bag's messages by topic, with the node's own under their short names."""
    topics = defaultdict(list)
    with Bag(path) as bag:
        for record in bag.records(bag.kinds):
            topics[record.topic.removeprefix("/uq_perception/")].append(record.message())
    return topics
