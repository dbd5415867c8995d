"""The manual's tables, against a running node."""

import ast
import math
import re

import pytest
import yaml

from support.frames import scene
from support.manual import ROOT, quoted, table
from support.rig import image, info, values
from uq_perception.core.faults import Effect, Fault
from uq_perception.ros.optional import missing_topics
from uq_perception.ros.outputs.objects import TRACK
from uq_perception.ros.parameters import FIELDS, LIVE

ALWAYS = {"/rosout", "/parameter_events", "/tf", "~/transition_event"}
ENCODINGS = ("32FC1", "mono8", "rgb8")
WORDS = {"none": "", "the default model": "", "unset": None}
EFFECTS = {
    "served": {Effect.NOTICE},
    "newest served": {Effect.NOTICE},
    "not trusted": {Effect.DISTRUST, Effect.NO_LEARNING, Effect.NO_SIGHT},
    "served or not trusted": {Effect.NOTICE, Effect.DISTRUST},
    "dropped": {Effect.NO_SIGHT},
    "skipped": {Effect.NO_SIGHT},
    "": {Effect.NO_SIGHT},
}


def documented(page, heading):
    """The topics of a table with their types, less those whose package is not installed."""
    topics = {}
    for names, kinds, _ in table(page, heading):
        kinds = ["Image" if kind in ENCODINGS else kind for kind in kinds.split(", ")]
        names = quoted(names)
        topics |= zip(names, kinds * len(names) if len(kinds) == 1 else kinds, strict=True)
    absent = {f"~/{name}" for name in missing_topics()}
    return {name: kind for name, kind in topics.items() if name not in absent}


def test_the_topics_and_their_types(rig):
    node = rig().node
    published = {
        p.topic_name.replace(node.get_fully_qualified_name(), "~"): p.msg_type.__name__
        for p in node.publishers
    }
    published = {n: kind for n, kind in published.items() if n not in ALWAYS}
    assert documented("docs/node.md", "Publications") == published
    assert documented("README.md", "On a vehicle").items() <= published.items()


def test_the_parameters_with_their_defaults_and_ranges(rig):
    node = rig().node
    rows = table("docs/node.md", "Parameters")
    names = [name.strip("`") for name, *_ in rows]
    declared = {n for n in node.get_parameters_by_prefix("") if not n.startswith("qos_overrides")}
    assert set(names) == declared - {"use_sim_time", "start_type_description_service"}
    assert set(names[-len(LIVE) :]) == set(LIVE)
    for name, (_, default, allowed, _) in zip(names, rows, strict=True):
        shown = default.split(" (")[0].strip("`")
        value = WORDS[shown] if shown in WORDS else yaml.safe_load(shown)
        actual = FIELDS[name].default if name in FIELDS else node.get_parameter(name).value
        assert value == pytest.approx(actual, nan_ok=True), name
        descriptor = node.describe_parameter(name)
        rule = descriptor.additional_constraints
        if isinstance(actual, float):
            spans = [(r.from_value, r.to_value) for r in descriptor.floating_point_range]
            assert numbers(allowed) == (numbers(rule) if math.isnan(value) else list(*spans)), name
        else:
            assert ", ".join(word for word in quoted(allowed) if word != "file://") == rule, name


def test_the_faults_with_their_levels_and_effects():
    rows = {kind.strip("`"): rest for kind, *rest in table("docs/node.md", "Diagnostics")}
    assert rows.keys() == {"not active", *(fault.label for fault in Fault)}
    for fault in Fault:
        level, _, frame = rows[fault.label]
        assert level == fault.level.name, fault
        assert fault.effect in EFFECTS[frame], fault


def test_the_keys_of_a_status(rig):
    rows = table("docs/node.md", "Status")
    keys = {key for keys, _ in rows for key in quoted(keys)}
    assert keys == values(rig().connect().status(image(scene()), info())).keys()


def test_the_fields_of_a_track():
    fields = {name for names, _ in table("docs/planning.md", "Objects") for name in quoted(names)}
    assert fields == {re.sub("_(lower|upper)$", "", name) for name in TRACK.names}


def test_the_launch_arguments():
    """The files are parsed, as importing them needs launch_ros and a colcon install."""
    declared = set()
    for path in (ROOT / "launch").glob("*.launch.py"):
        for statement in ast.parse(path.read_text()).body:
            if ast.unparse(statement).startswith("ARGUMENTS = "):
                declared |= {key.value for key in statement.value.keys}
    rows = table("docs/node.md", "Launch arguments")
    assert {name for names, *_ in rows for name in quoted(names)} == declared


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]
