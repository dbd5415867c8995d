import time
from pathlib import Path

import pytest

from uq_perception import PerceptionError
from uq_perception.system.text_files import parse_yaml, read_text


def bomb(first, form):
    """Twelve levels, each of which names the one before nine times."""
    levels = (f"k{n + 1}: &k{n + 1} " + form.format(f"*k{n}, " * 9) for n in range(12))
    return "\n".join([f"k0: &k0 {first}", *levels])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (bomb("[1]", "[{}]"), "aliases expand"),
        (bomb("[]", "[{}]"), "aliases expand"),
        (bomb("{a: 1}", "{{<<: [{}]}}"), "aliases expand"),
        ("&a {x: *a, y: *a}", "aliases expand"),
        (f"a: &a {'x' * 10**4}\nb: [{'*a, ' * 10**3}]", "aliases expand"),
        ("- " * 10**4, "not valid YAML"),
        ("a: 1\n" * 2**18, "size limit of 1 MiB"),
    ],
    ids=["lists", "empty lists", "merges", "a cycle", "a long value", "deep", "large"],
)
def test_yaml_that_would_take_for_ever_is_soon_refused(text, cause):
    start_s = time.process_time()
    with pytest.raises(PerceptionError, match=rf"a\.yaml .*{cause}"):
        parse_yaml(text, Path("a.yaml"))
    assert time.process_time() - start_s < 5


def test_ordinary_aliases_are_read():
    tree = parse_yaml("left: &one {fx: 440}\nright: {<<: *one, cx: 3}", Path("a.yaml"))
    assert tree["right"] == {"fx": 440, "cx": 3}


@pytest.mark.parametrize(
    ("data", "cause"),
    [("é".encode("utf-16"), "not UTF-8"), (bytes(2**22 + 1), "size limit of 4 MiB")],
    ids=["UTF-16", "large"],
)
def test_a_file_that_is_not_read_is_named(tmp_path, data, cause):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(PerceptionError, match=rf"a\.txt is .*{cause}"):
        read_text(tmp_path / "a.txt")
