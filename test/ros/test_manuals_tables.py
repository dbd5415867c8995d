"""The manual's tables, against a running node."""

import math
import re

import pytest
import yaml

from support.manual import quoted, table

ALWAYS = {"/rosout", "/parameter_events", "/tf", "~/transition_event"}
ENCODINGS = ("32FC1", "mono8", "rgb8")
WITHOUT_VISION_MSGS = {"~/objects": "Detection3DArray", "~/ranged_detections": "Detection3DArray"}


def documented(page, heading):
    topics = {}
    for names, kinds, _ in table(page, heading):
        kinds = ["Image" if kind in ENCODINGS else kind for kind in kinds.split(", ")]
        names = quoted(names)
        topics |= zip(names, kinds * len(names) if len(kinds) == 1 else kinds, strict=True)
    return topics


def test_the_topics_and_their_types(rig):
    node = rig().node
    published = {
        p.topic_name.replace(node.get_fully_qualified_name(), "~"): p.msg_type.__name__
        for p in node.publishers
    }
    published = WITHOUT_VISION_MSGS | {n: kind for n, kind in published.items() if n not in ALWAYS}
    assert documented("docs/node.md", "Publications") == published
    assert documented("README.md", "On a vehicle").items() <= published.items()


def test_the_parameters_with_their_defaults_and_ranges(rig):
    from uq_perception.ros.parameters import FIELDS, LIVE

    node, rows = rig().node, table("docs/node.md", "Parameters")
    names = [name.strip("`") for name, *_ in rows]
    declared = {n for n in node.get_parameters_by_prefix("") if not n.startswith("qos_overrides")}
    assert set(names) == declared - {"use_sim_time", "start_type_description_service", "cameras"}
    assert set(names[-4:]) == set(LIVE)
    for name, (_, default, allowed, _) in zip(names, rows, strict=True):
        shown = default.split(" (")[0].strip("`")
        value = "" if shown in ("none", "the default model") else yaml.safe_load(shown)
        assert value == pytest.approx(FIELDS[name].default, nan_ok=True), name
        descriptor = node.describe_parameter(name)
        rule = descriptor.additional_constraints
        if isinstance(FIELDS[name].default, float):
            spans = [(r.from_value, r.to_value) for r in descriptor.floating_point_range]
            assert numbers(allowed) == (numbers(rule) if math.isnan(value) else list(*spans)), name
        else:
            assert ", ".join(word for word in quoted(allowed) if word != "file://") == rule, name


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]
