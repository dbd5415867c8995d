"""Samples written out in the layouts that users hold."""

import cv2
import numpy as np


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)


def write_depth(path, depth_m):
    write_image(path, np.where(depth_m < 255, depth_m * 256, 0).round().astype(np.uint16))


def label_line(label):
    (x, y, z), (length, height, width), yaw = label.cuboid
    numbers = 0, 0, 0, *label.box, height, width, length, x, y + height / 2, z, yaw
    return " ".join(["Car" if label.kind == 3 else "Pedestrian", *map(str, numbers)]) + "\n"


def write_index(folder, samples):
    lines = ["image,depth,sky,classes,boxes,fx,fy,cx,cy,drive"]
    for number, sample in enumerate(samples):
        write_image(folder / f"image/{number}.png", sample.rgb)
        write_depth(folder / f"depth/{number}.png", sample.depth_m)
        c = sample.camera
        files = [f"{kind}/{number}.png" for kind in ("image", "depth")] + ["", "", ""]
        if sample.sky is not None:
            files[2] = f"sky/{number}.png"
            write_image(folder / files[2], sample.sky)
        if sample.label_ids is not None:
            files[3] = f"classes/{number}.png"
            write_image(folder / files[3], sample.label_ids)
        if sample.boxes is not None:
            files[4] = f"{number}.txt"
            (folder / files[4]).write_text("".join(map(label_line, sample.boxes)))
        lines.append(",".join(map(str, [*files, c.fx, c.fy, c.cx, c.cy, sample.drive])))
    (folder / "index.csv").write_text("\n".join(lines) + "\n")
    return folder


def write_muad(split, frames):
    """From (rgb, depth in metres with 0 for none, class labels)."""
    import OpenEXR

    (split / "leftDepth").mkdir(parents=True)
    for number, (rgb, depth_m, labels) in enumerate(frames):
        write_image(split / f"leftImg8bit/{number:06d}_leftImg8bit.png", rgb)
        write_image(split / f"leftLabel/{number:06d}_leftLabel.png", labels)
        values = (1 - depth_m / 400).astype(np.float32)
        header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
        with OpenEXR.File(header, dict.fromkeys("RGB", values)) as file:
            file.write(str(split / f"leftDepth/{number:06d}_leftDepth.exr"))
    return split
