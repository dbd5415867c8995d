import pytest
from pydantic import BaseModel, Field, ValidationError

from uq_perception import PerceptionError
from uq_perception.geometry.mount import Mount
from uq_perception.system.validation import first_error, read_versioned_json


class Settings(BaseModel, extra="forbid"):
    scale: float = Field(gt=0)
    size: list[int] = Field([1, 1], min_length=2)
    mount: Mount = Mount()


@pytest.mark.parametrize(
    ("fields", "allowed", "words"),
    [
        ({"scale": 0}, {}, "scale: Input should be greater than 0"),
        ({"scale": 0}, {"scale": "over 0"}, "scale must be over 0, not 0"),
        ({}, {"scale": "over 0"}, "scale: Field required"),
        ({"scale": 1, "size": [1, None]}, {}, "size.1: Input should be a valid integer"),
        ({"scale": 1, "size": [7]}, {"size": "2 numbers"}, "size must be 2 numbers, not 1"),
        ({"scale": 1, "size": []}, {"size": "2 numbers"}, "size must be 2 numbers, not []"),
        (3, {}, "Input should be a valid dictionary or instance of Settings"),
    ],
)
def test_the_first_error_names_its_field(fields, allowed, words):
    with pytest.raises(ValidationError) as caught:
        Settings.model_validate(fields)
    assert first_error(caught.value, allowed) == words


def read(folder, text):
    (folder / "a.json").write_text(text)
    return read_versioned_json(folder / "a.json", Settings, 2, "a settings file")


@pytest.mark.parametrize("version", [1, 2])
def test_every_version_up_to_the_newest_is_read(tmp_path, version):
    assert read(tmp_path, f'{{"format_version": {version}, "scale": 3}}') == Settings(scale=3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "not a JSON object") for text in ("", "3", "[]", '{"scale": 1}', "[" * 2000)),
        ('{"format_version": 3}', "format version 3, .* upgrade uq_perception"),
        ('{"format_version": 1, "scale": -1}', "scale: Input should be greater"),
        ('{"format_version": 1, "scale": 1, "mount": {"height_m": 99}}', "height_m must be from"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    with pytest.raises(PerceptionError, match=rf"a\.json is not a settings file: .*{cause}"):
        read(tmp_path, text)
