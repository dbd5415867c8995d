"""Gives index.csv sets model-labelled boxes of vehicles and people, by facebook/detr-resnet-50.

    python scripts/label_boxes.py OUT SET...

Each set gets a twin in OUT, whose index.csv points to the set's own files and to the new boxes.
They have no 3-D part, and what DETR is unsure of is `DontCare`. Run it again to resume.
"""

import csv
import math
import os
import re
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tqdm import tqdm
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

from uq_perception.geometry.box import Box
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.io.datasets.index_csv import FILES
from uq_perception.io.image_files import read_rgb
from uq_perception.nets.encoder import normalise

DETR = "facebook/detr-resnet-50"
REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
PIXELS = 360_000
SURE = 0.85
POSSIBLE = 0.3
COCO_IDS = {"Pedestrian": [1], "Misc": [2, 4], "Car": [3, 6, 8]}  # two-wheelers are the second
SAME_OVERLAP = 0.6
RIDING_OVERLAP = 0.15
BONNET_SHARES = (0.7, 0.4)  # of the frame's width at least, and of its height at most
NO_3D = "-1 -1 -1 -1000 -1000 -1000 -10"
# The checkpoint names its backbone as timm does. With these names it needs only transformers.
RENAMED = (
    (r"conv_encoder\.model\.conv1", "model.embedder.embedder.convolution"),
    (r"conv_encoder\.model\.bn1", "model.embedder.embedder.normalization"),
    (
        r"conv_encoder\.model\.layer(\d)",
        lambda found: f"model.encoder.stages.{int(found[1]) - 1}.layers",
    ),
    (r"\.conv(\d)\.", lambda found: f".layer.{int(found[1]) - 1}.convolution."),
    (r"\.bn(\d)\.", lambda found: f".layer.{int(found[1]) - 1}.normalization."),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"out_proj", "o_proj"),
    (r"\.fc(\d)", r".mlp.fc\1"),
)


def load_detr() -> DetrForObjectDetection:
    weights = {}
    for name, values in load_file(
        hf_hub_download(DETR, "model.safetensors", revision=REVISION)
    ).items():
        for pattern, replacement in RENAMED:
            name = re.sub(pattern, replacement, name)
        if not name.endswith("num_batches_tracked"):
            weights[name] = values
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    detr = DetrForObjectDetection(config)
    detr.load_state_dict(weights)
    return detr.eval().to(memory_format=torch.channels_last)


@torch.no_grad()
def detect(detr: DetrForObjectDetection, rgb: np.ndarray) -> list[tuple[str, Box]]:
    """Returns KITTI's name and the box of each thing, the surest first."""
    width, height = image_size(rgb)
    zoom = math.sqrt(PIXELS / (width * height))
    small = resize_image(rgb, (round(zoom * width), round(zoom * height)))
    answer = detr(
        normalise(torch.tensor(small)[None]).contiguous(memory_format=torch.channels_last)
    )
    shares = answer.logits[0].softmax(dim=1)
    scores, kinds = torch.stack([shares[:, ids].sum(dim=1) for ids in COCO_IDS.values()]).max(dim=0)
    found: list[tuple[str, Box]] = []
    for query in scores.argsort(descending=True)[: int((scores > POSSIBLE).sum())]:
        x, y, across, down = answer.pred_boxes[0, query].tolist()
        box = Box.around(x * width - 0.5, y * height - 0.5, across * width, down * height)
        is_bonnet = across > BONNET_SHARES[0] and down < BONNET_SHARES[1] and y + down / 2 > 0.95
        if not (is_bonnet or any(box.overlap(other) > SAME_OVERLAP for _, other in found)):
            found.append(
                (list(COCO_IDS)[kinds[query]] if scores[query] > SURE else "DontCare", box)
            )
    return found


def with_riders(found: list[tuple[str, Box]]) -> list[tuple[str, Box]]:
    """Joins each person to the two-wheeler that they are on."""
    joined = []
    wheels = [box for name, box in found if name == "Misc"]
    for name, box in (one for one in found if one[0] != "Misc"):
        under = [one for one in wheels if box.overlap(one) > RIDING_OVERLAP]
        if name == "Pedestrian" and under:
            wheels.remove(under[0])
            name = "Cyclist"
            box = Box(*map(min, box[:2], under[0][:2]), *map(max, box[2:], under[0][2:]))
        joined.append((name, box))
    return joined + [("Misc", box) for box in wheels]


def label_set(detr: DetrForObjectDetection, root: Path, out: Path) -> None:
    (out / "boxes").mkdir(parents=True, exist_ok=True)
    with open(root / "index.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(tqdm(rows, root.name, unit="frame")):
        path = out / f"boxes/{number:06}.txt"
        if not path.exists():
            found = with_riders(detect(detr, read_rgb(root / row["image"])))
            lines = [
                "{} 0 0 -10 {:.1f} {:.1f} {:.1f} {:.1f} {}\n".format(name, *box, NO_3D)
                for name, box in found
            ]
            path.write_text("".join(lines))
        row |= {name: os.path.relpath(root / row[name], out) for name in FILES if row.get(name)}
        row["boxes"] = os.path.relpath(path, out)
    with open(out / "index.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    model = load_detr()
    for folder in map(Path, sys.argv[2:]):
        label_set(model, folder.resolve(), Path(sys.argv[1]).resolve() / folder.name)
