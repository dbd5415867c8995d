"""Says in plain words whether a camera's depth can be trusted, how far, and what to do next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from uq_perception.tools.evaluate.evidence import Band, Evidence, Shares
from uq_perception.tools.evaluate.report.findings import (
    ANSWERS,
    MIN_IN_A_BAND,
    NO,
    UNKNOWN,
    WITH_CARE,
    YES,
    Finding,
    of_depth,
    of_trust,
)

FIND_THE_FAULT = "Look up the most common fault in docs/node.md, and remove its cause."
MEASURE_DEPTH = "Record the camera together with a LiDAR and TF, and run this command on that."


@dataclass(frozen=True)
class Verdict:
    answer: str
    reach_m: int  # to which the answer holds; 0 for no range
    headline: str
    reasons: list[str]  # those that decide the answer come first
    next_steps: list[str]

    def as_text(self) -> str:
        reasons = (f"- {reason}" for reason in self.reasons)
        return "\n".join([self.headline, *reasons, *(f"Next: {s}" for s in self.next_steps)])


def judge(
    evidence: Evidence,
    *,
    remedies: Sequence[str],
    onward: Sequence[str],
    doubts: Sequence[str] = (),
    original: Verdict | None = None,
) -> Verdict:
    """Gives the worst answer that any finding allows, so that no worse figure can improve it.

    The steps are `onward` after a yes, and else the `remedies`. `doubts` are about the measurement
    itself, and each rules out a yes. For corrupted frames, `original` is the clean ones' verdict.
    """
    trust = of_trust(evidence)
    found = [trust] if trust.allows == NO else []
    found += of_depth(evidence)
    found += [Finding(WITH_CARE, "the measurement is in doubt", doubt) for doubt in doubts]
    found += [] if trust.allows == NO else [trust]
    found.sort(key=lambda finding: ANSWERS.index(finding.allows))
    if original and ANSWERS.index(original.answer) < ANSWERS.index(found[0].allows):
        found.insert(0, _no_better_than(original))

    answer = found[0].allows
    reach_m = 0
    if answer == YES:
        reach_m = _reach_m(evidence.bands, MIN_IN_A_BAND)
    elif answer == WITH_CARE:
        reach_m = _reach_m(evidence.bands, MIN_IN_A_BAND._replace(close=0))
    steps = [] if trust.allows == YES else [FIND_THE_FAULT]
    steps += {YES: onward, UNKNOWN: [MEASURE_DEPTH]}.get(answer, remedies)
    reasons = [finding.text for finding in found]
    return Verdict(answer, reach_m, _headline(found[0], reach_m), reasons, steps)


def _no_better_than(original: Verdict) -> Finding:
    """Near a limit, noise alone could carry a corrupted copy over it."""
    return Finding(
        original.answer,
        "the same frames fall short even without the corruption",
        f'Without the corruption these frames get "{original.answer}", and a corrupted copy '
        "never gets a better answer than its original.",
    )


def _reach_m(bands: list[Band], least: Shares) -> int:
    """Returns where the first band starts that misses a limit, or has too few points to tell."""

    def passes(band: Band) -> bool:
        return all(
            shares and shares.close >= least.close and shares.covered >= least.covered
            for shares in (band.everything, band.standing)
        )

    return max((band.far_m for band in takewhile(passes, bands)), default=0)


def _headline(deciding: Finding, reach_m: int) -> str:
    advice = f"Plan by the intervals, not by the depth alone, and only to {reach_m} m."
    if not reach_m:
        advice = "No range can be stated to which the intervals hold."
    return {
        YES: f"Yes: the depth is accurate and its intervals hold, to {reach_m} m.",
        WITH_CARE: f"With care: {deciding.cause}. {advice}",
        NO: f"No: {deciding.cause}. Do not rely on the depth from this camera.",
        UNKNOWN: f"Cannot tell: {deciding.cause}.",
    }[deciding.allows]
