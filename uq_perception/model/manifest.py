"""manifest.json: everything about a model that is not in its graph."""

import json
from pathlib import Path
from typing import Annotated, Any, Final, Literal, NamedTuple

from pydantic import (
    BaseModel,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from uq_perception.geometry.camera import Size
from uq_perception.geometry.limits import MAX_LONG_SIDE_PX
from uq_perception.geometry.mount import MAX_HEIGHT_M, UNKNOWN_MOUNT, Mount
from uq_perception.model import graph
from uq_perception.model.instances import CUES
from uq_perception.model.interval_table import STORED, IntervalTable
from uq_perception.system.validation import read_versioned_json

FORMAT_VERSION = 3
ARCHITECTURE: Final = 3  # that `train` makes
PROTOTYPES = (1536, 512)

Side = Annotated[int, Field(gt=0, le=MAX_LONG_SIDE_PX)]
PatchedSide = Annotated[Side, Field(multiple_of=graph.PATCH_PX)]
Count = Annotated[int, Field(ge=0, le=10**6)]
Factor = Annotated[float, Field(ge=1e-6, le=1e6)]
Weight = Annotated[float, Field(ge=-50, le=50)]
# What a net's output is a linear function of, by a scale and a shift that change with every frame.
Relative = Literal["depth", "inverse"]


class DepthNetUse(NamedTuple):
    """What a manifest says of a third-party net."""

    size: Size | None = None
    takes_camera: bool = False
    relative: Relative | None = None


class Manifest(BaseModel):
    """Names a model's encoder, outputs and files, and the camera that it was made for."""

    model_config = STORED

    # Of the heads. Format version 1 has no such field, and only architecture 1.
    architecture: Literal[1, 2, 3] = 1
    method: str  # of `uncertainty`
    epistemic_method: str
    encoder: str
    encoder_revision: str
    focal_px: float = Field(ge=10, le=1e5)  # of the canonical camera
    height_m: float = Field(ge=0.01, le=MAX_HEIGHT_M)
    input_sizes: list[tuple[PatchedSide, PatchedSide]] = Field(min_length=1, max_length=64)
    outputs: list[str]  # of the graph, in the torch network's order
    calibration: IntervalTable
    anomaly_threshold: float
    novelty_threshold: float
    training: dict[str, Any]  # the command, the data and its licence
    checksums: dict[str, str]  # SHA-256 by file name
    # Of the anomaly model: those from frames with depth truth, and those from the rest.
    prototypes: tuple[Count, Count] = PROTOTYPES
    # With an object head: each of `instances.CUES`' weight in the log sigma of a range.
    range_weights: dict[str, Weight] | None = None
    depth_scale: Factor | None = None  # from `fit`; it replaces the ratio of heights
    depth_net_size: tuple[Side, Side] | None = None  # of a third party's input
    depth_net_takes_camera: bool = False
    depth_net_relative: Relative | None = None
    mount: Mount = UNKNOWN_MOUNT  # of the frames that the intervals were measured on
    graph_revision: PositiveInt = 1  # of the ONNX files, where the folder has them
    fast: bool = False  # from `distil`: the encoder merges tokens, and can run in INT8
    # Whether anything in it comes from the non-commercial default weights; None if not recorded.
    has_default_weights: bool | None = None
    licences: dict[str, str] = Field(default_factory=dict)  # for each part, its terms and why

    @field_validator("outputs")
    @classmethod
    def _has_core_outputs(cls, outputs: list[str]) -> list[str]:
        if missing := [name for name in graph.OUTPUTS if name not in outputs]:
            raise ValueError(f"{missing[0]} is missing")
        return outputs

    @model_validator(mode="after")
    def _weighs_its_objects(self) -> "Manifest":
        if set(self.range_weights or ()) != set(CUES if graph.OBJECTS in self.outputs else ()):
            raise ValueError(f"range_weights must have {', '.join(CUES)}, for the output objects")
        return self

    def changed(self, **fields: Any) -> "Manifest":
        """Returns a validated copy with these fields replaced."""
        return Manifest(**dict(self) | fields)

    def with_depth_net(self, use: DepthNetUse) -> "Manifest":
        outputs = [name for name in self.outputs if name not in (graph.AGREEMENT, graph.FEATURES)]
        if use.relative:
            outputs.append(graph.AGREEMENT)
        if self.has_features:
            outputs.append(graph.FEATURES)
        return self.changed(
            depth_net_size=use.size,
            depth_net_takes_camera=use.takes_camera,
            depth_net_relative=use.relative,
            outputs=outputs,
        )

    @property
    def fitted(self) -> bool:
        """Whether `fit` measured the scale on one camera, against truth."""
        return self.depth_scale is not None

    @property
    def reads_the_scene(self) -> bool:
        """Whether the graph gives classes, and finds the horizon and dirt on the lens."""
        return self.architecture > 1

    @property
    def is_as_trained(self) -> bool:
        """Whether it has today's decoder and encoder, and neither `fit` nor `distil` made it."""
        return self.reads_the_scene and not (self.fast or self.fitted or self.depth_net_size)

    @property
    def trained_drives(self) -> set[str]:
        """The drives whose truth it learnt from, and its base models did, as far as recorded."""
        drives: set[str] = set()
        record: object = self.training
        while isinstance(record, dict):
            if isinstance(listed := record.get("drives"), list):
                drives.update(map(str, listed))
            record = record.get("base")
        return drives

    @property
    def has_features(self) -> bool:
        return graph.FEATURES in self.outputs

    @property
    def camera_length(self) -> int:
        """How many numbers the graph's `camera` input holds."""
        return 4 if self.reads_the_scene else 3


def read_manifest(path: Path) -> Manifest:
    return read_versioned_json(path, Manifest, FORMAT_VERSION, "a valid manifest")


def write_manifest(manifest: Manifest, path: Path) -> None:
    fields = {"format_version": FORMAT_VERSION} | manifest.model_dump(mode="json")
    path.write_text(json.dumps(fields, indent=1) + "\n")
