"""Holds each figure to its limit, and says the result in sentences that quote both."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uq_perception.tools.evaluate.evidence import MIN_POINTS, Band, Evidence, Shares

ANSWERS = NO, UNKNOWN, WITH_CARE, YES = "no", "unknown", "with care", "yes"  # the worst first
# All of these limits are guessed, not fitted.
COVERAGE_FOR_YES = 0.85
COVERAGE_FOR_CARE = 0.75
AMPLE_COVERAGE = 0.95  # over which the intervals are called wide, at no cost to the answer
TRUSTED_FOR_YES = 0.9
TRUSTED_FOR_CARE = 0.5
MAX_MISLEADING = 0.05  # of the trusted frames; a single one already rules out a yes
MIN_IN_A_BAND = Shares(close=0.75, covered=0.8)  # `close` is also the limit over all ranges
MIN_FRAMES = 20
SCALE_TOLERANCE = 1.1


class Finding(NamedTuple):
    allows: str  # the best of `ANSWERS` that it leaves possible
    cause: str  # a clause for the headline, should this finding decide the answer
    text: str


class _Group(NamedTuple):
    """All measured points, or those on standing things."""

    words: str  # to follow "the depth" or "the intervals"
    overall: Shares
    bands: list[tuple[Band, Shares]]  # those with enough points


def of_depth(evidence: Evidence) -> Iterator[Finding]:
    """Judges the depth and the intervals of the trusted frames, the gravest matters first."""
    if evidence.everything is None:
        yield Finding(
            UNKNOWN,
            "this recording has too little measured depth",
            f"The trusted frames have fewer than {MIN_POINTS} points of measured depth, which is "
            "too few to judge by.",
        )
        return
    bands = evidence.bands
    groups = [_Group("", evidence.everything, [(b, b.everything) for b in bands if b.everything])]
    if evidence.standing:
        standing = [(b, b.standing) for b in bands if b.standing]
        groups.append(_Group(" of standing things", evidence.standing, standing))
    for group in groups:
        yield from _coverage(group)
    yield from _misleading_frames(evidence)
    yield from _too_few_points(evidence)
    yield from _scale(float(np.median(evidence.scales)))
    for group in groups:
        yield from _accuracy(group)
    yield from _too_few_frames(len(evidence.scales))


def percent(share: float, *limits: float) -> str:
    """Rounds to a whole percent, unless that would lift the share onto a limit, or to 100 %."""
    if any(share < limit <= round(share, 2) for limit in (*limits, 1)):
        return f"{math.floor(share * 1000) / 10}%"
    return f"{round(share, 2):.0%}"


def _graded(share: float, for_care: float, for_yes: float) -> tuple[str, str]:
    """Returns the best answer that a share allows, and a clause on the limit that decides it."""
    if share < for_care:
        return NO, f"even careful use needs {for_care:.0%}"
    return WITH_CARE if share < for_yes else YES, f"{for_yes:.0%} is needed"


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _further_out(shares: Sequence[tuple[Band, float]], limit: float) -> str:
    """Returns a sentence on the bands past the nearest that miss the limit, if there are any."""
    short = [
        f"from {band.near_m} to {band.far_m} m ({percent(share, limit)})"
        for band, share in shares
        if band.near_m and share < limit
    ]
    return f" Each range needs {limit:.0%}, which is missed {_listed(short)}." if short else ""


def _accuracy(group: _Group) -> Iterator[Finding]:
    limit = MIN_IN_A_BAND.close
    subject = f"the depth{group.words}"

    def figure(share: float) -> str:
        return (
            f"{percent(share, limit)} of it is within 25% of the truth, and {limit:.0%} is needed."
        )

    share = group.overall.close
    allows, state = (WITH_CARE, "too rough") if share < limit else (YES, "accurate")
    by_band = [(band, shares.close) for band, shares in group.bands]
    text = f"Overall, {subject} is {state}: {figure(share)}{_further_out(by_band, limit)}"
    yield Finding(allows, f"{subject} is {state}", text)

    for band, share in by_band:
        if not band.near_m and share < limit:
            cause = f"{subject} is too rough in the nearest {band.far_m} m"
            yield Finding(WITH_CARE, cause, f"{cause.capitalize()}: {figure(share)}")


def _coverage(group: _Group) -> Iterator[Finding]:
    limit = MIN_IN_A_BAND.covered
    subject = f"the 90% intervals{group.words}"
    by_band = [(band, shares.covered) for band, shares in group.bands]
    for band, share in by_band:
        if not band.near_m and share < limit:
            cause = f"{subject} are too narrow in the nearest {band.far_m} m"
            figure = f"they hold {percent(share, limit)} of the truth, and {limit:.0%} is needed."
            yield Finding(WITH_CARE, cause, f"{cause.capitalize()}: {figure}")

    share = group.overall.covered
    allows, needed = _graded(share, COVERAGE_FOR_CARE, COVERAGE_FOR_YES)
    state = {NO: "too narrow", WITH_CARE: "a little too narrow", YES: "wide enough"}[allows]
    if round(share, 2) > AMPLE_COVERAGE:
        state = "on the wide side, which is safe"
    held = percent(share, COVERAGE_FOR_CARE, COVERAGE_FOR_YES)
    text = f"Overall, {subject} are {state}: they hold {held} of the truth, and {needed}."
    yield Finding(allows, f"{subject} are {state}", text + _further_out(by_band, limit))


def _misleading_frames(evidence: Evidence) -> Iterator[Finding]:
    frames = len(evidence.scales)
    if evidence.misleading:
        yield Finding(
            NO if evidence.misleading > MAX_MISLEADING * frames else WITH_CARE,
            "the node trusts frames whose intervals miss most of the truth",
            f"In {evidence.misleading} of the {frames} frames that were scored, the intervals "
            f"miss most of the truth. A yes allows no such frame, and careful use allows one in "
            f"{1 / MAX_MISLEADING:.0f}.",
        )


def _too_few_points(evidence: Evidence) -> Iterator[Finding]:
    """A band with too few points at all has too few on standing things, so those speak for both."""
    sparse = [band for band in evidence.bands if not band.standing]
    if not sparse:
        return
    if evidence.standing:
        ranges = _listed([f"from {band.near_m} to {band.far_m} m" for band in sparse])
        text = f"were measured on standing things {ranges}, which is too few to judge them there"
        where = f" in the nearest {sparse[0].far_m} m"
    else:
        text = "were measured on standing things, which is too few to judge them"
        where = ""
    yield Finding(
        WITH_CARE if sparse[0].near_m == 0 else YES,
        f"too few points were measured on standing things{where}",
        f"Fewer than {MIN_POINTS} points {text}.",
    )


def _scale(scale: float) -> Iterator[Finding]:
    if max(scale, 1 / scale) > SCALE_TOLERANCE:
        away_from_one = math.ceil if scale > 1 else math.floor  # never onto the limit
        shown = away_from_one(round(scale * 100, 6)) / 100
        yield Finding(
            WITH_CARE,
            "the scale of the depth is off",
            f"The depth is typically {shown:.2f} times the truth, and {1 / SCALE_TOLERANCE:.2f} to "
            f"{SCALE_TOLERANCE:.2f} is allowed. The camera's height or focal length may be wrong.",
        )


def _too_few_frames(frames: int) -> Iterator[Finding]:
    if frames < MIN_FRAMES:
        yield Finding(
            WITH_CARE,
            "too few frames were scored",
            f"Too few frames were scored for more than a first impression: {frames}, and "
            f"{MIN_FRAMES} are needed.",
        )


def of_trust(evidence: Evidence) -> Finding:
    """Judges the share of the frames in which the node found no fault."""
    text = f"The node trusts {evidence.trusted} of these {evidence.frames} frames"
    if not evidence.faults:
        return Finding(YES, "", f"{text}.")
    share = evidence.trusted / evidence.frames
    allows, needed = _graded(share, TRUSTED_FOR_CARE, TRUSTED_FOR_YES)
    cause = {
        NO: "the node distrusts most frames",
        WITH_CARE: "the node distrusts too many frames",
        YES: "",
    }[allows]
    fault = evidence.faults.most_common(1)[0][0]
    text += (
        f" ({percent(share, TRUSTED_FOR_CARE, TRUSTED_FOR_YES)}), and {needed}. The other frames "
        f'are not scored, and their most common fault is "{fault}".'
    )
    return Finding(allows, cause, text)
