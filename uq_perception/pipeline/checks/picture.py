"""Finds, in one picture, a camera that cannot see and an image buffer that was never filled."""

from dataclasses import dataclass

import cv2
import numpy as np

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.view import NO_MARGINS, Bonnet, Margins
from uq_perception.geometry.images import image_size, resize_image

SAMPLED_SIZE = (256, 128)


@dataclass(frozen=True)
class PictureLimits:
    """All guessed. Levels are grey levels, after averaging."""

    dark_level: int = 12  # under which a whole frame is black
    glare_level: int = 248
    max_glare_share: float = 0.7
    min_contrast: int = 8
    blank_tolerance: int = 3  # within which a margin is of one colour
    black_margin_level: int = 20
    min_blank_share: float = 0.04
    max_blank_share: float = 0.25


LIMITS = PictureLimits()


def check_picture(
    rgb: np.ndarray, roll_deg: float, bonnet: Bonnet | None
) -> tuple[Faults, Margins]:
    """Returns the faults of a uint8 H x W x 3 frame, and thin blank margins to leave unanswered."""
    # Sampled first, so that a large frame costs no more; then averaged, so that noise is no scene.
    small = resize_image(cv2.resize(rgb, SAMPLED_SIZE), (64, 32))
    if cause := _blindness(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)):
        return Fault.BLINDED.because(cause), NO_MARGINS
    # The side that is up may well be plain sky. The top edge counts only in a letterbox.
    sky_side = {1: "left", 2: "bottom", 3: "right"}.get(round(roll_deg / 90) % 4)
    across = small.transpose(1, 0, 2)
    from_edge = {"left": across, "right": across[::-1], "bottom": small[::-1]}
    shares = {side: _blank_share(lines) * (side != sky_side) for side, lines in from_edge.items()}
    for side, share in shares.items():
        # Some drivers paint the vehicle over, which is no fault where it is masked anyway.
        unmasked = share - (bonnet.share if bonnet and side == "bottom" else 0)
        if not share:
            continue
        edge = _edge(rgb, side)
        black = edge.max() <= LIMITS.black_margin_level
        painted = black or np.ptp(edge, axis=0).max() <= LIMITS.blank_tolerance
        if not painted:  # a sensor's noise shows, so it is a surface, such as a plain barrier
            shares[side] = 0.0
        # A strip that is not black might be a low wall too, so the road beyond it is not free.
        in_the_way = painted and side == "bottom" and not black
        if unmasked > (2 * LIMITS.min_blank_share if in_the_way else LIMITS.max_blank_share):
            cause = f"the {side} {share:.0%} of the frame is blank; the driver may send it short"
            return Fault.BLINDED.because(cause), NO_MARGINS
    width, height = image_size(rgb)
    left, right, bottom = shares.values()
    top = bottom if bottom and _is_letterboxed(small, bottom) else 0
    shares_px = left * width, right * width, bottom * height, top * height
    return NO_FAULTS, Margins(*map(round, shares_px))


def _is_letterboxed(small: np.ndarray, bottom_share: float) -> bool:
    """Whether the top has a bar of the same height and colour as the bottom."""
    same_colour = np.ptp(small[[0, -1], 0], axis=0).max() <= LIMITS.blank_tolerance
    return bool(same_colour and abs(_blank_share(small) - bottom_share) < 1.5 / len(small))


def _edge(rgb: np.ndarray, side: str) -> np.ndarray:
    """Returns the N x 3 pixels along one side of a frame."""
    return {"left": rgb[:, 0], "right": rgb[:, -1], "bottom": rgb[-1]}[side]


def _blindness(grey: np.ndarray) -> str | None:
    low, high = np.sort(grey, axis=None, kind="stable")[[40, -41]].tolist()  # 2 % from each end
    if high < LIMITS.dark_level:
        return "the frame is black"
    if (grey > LIMITS.glare_level).mean() > LIMITS.max_glare_share:
        return "the frame is washed out by light"
    if high - low < LIMITS.min_contrast:
        return "the frame is featureless; the lens may be covered"
    return None


def _blank_share(lines: np.ndarray) -> float:
    """Returns the share of N x M x 3 lines, from the first on, that are all of one colour."""
    if np.ptp(lines[0, :, 0]) > 2 * LIMITS.blank_tolerance:  # as in nearly every frame
        return 0.0
    blank = (np.abs(lines.astype(np.int16) - lines[0, 0]) <= LIMITS.blank_tolerance).all(
        axis=(1, 2)
    )
    count = int(np.logical_and.accumulate(blank).sum())
    if count < LIMITS.min_blank_share * len(lines):
        return 0.0
    # The next line is counted too, as it is partly blank.
    return min(1.0, (count + 1) / len(lines))
