"""Says in plain words whether a camera's depth can be trusted, how far, and what to do next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

import numpy as np

from uq_perception.tools.evaluate.evidence import Band, Evidence, Shares

YES, WITH_CARE, NO, UNKNOWN = "yes", "with care", "no", "unknown"
# The least share for each answer. All of these limits are guessed, not fitted.
COVERAGE_FOR_YES, COVERAGE_FOR_CARE = 0.85, 0.75
TRUSTED_FOR_YES, TRUSTED_FOR_CARE = 0.9, 0.5
MAX_MISLEADING = 0.05  # of the trusted frames; a single one already rules out a yes
MIN_IN_A_BAND = Shares(close=0.75, covered=0.8)
MIN_FRAMES = 20
SCALE_TOLERANCE = 1.1


@dataclass(frozen=True)
class Verdict:
    answer: str
    reach_m: int  # to which the answer holds; 0 for no range
    reasons: list[str]
    next_steps: list[str]

    @property
    def headline(self) -> str:
        care = f"plan by the error bars, which hold to {self.reach_m} m"
        return {
            YES: f"Yes, to {self.reach_m} m.",
            WITH_CARE: f"With care: {care if self.reach_m else 'the error bars fail close by'}.",
            NO: "No: do not rely on the depth from this camera.",
            UNKNOWN: "This recording cannot tell whether to trust the depth.",
        }[self.answer]

    def as_text(self) -> str:
        return "\n".join([self.headline, *self.reasons, *(f"Next: {s}" for s in self.next_steps)])


def judge(
    evidence: Evidence,
    *,
    remedies: Sequence[str],
    onward: Sequence[str],
    doubts: Sequence[str] = (),
) -> Verdict:
    """Returns the verdict, with the steps `onward` after a yes, and else the `remedies`.

    `doubts` are about the measurement itself, and each rules out a yes.
    """
    overall = evidence.everything
    if evidence.trusted < TRUSTED_FOR_CARE * evidence.frames:
        step = "Look up that fault in docs/node.md, and remove its cause."
        return Verdict(NO, 0, [_trust(evidence), *doubts], [step, *remedies])
    if overall is None:
        reason = "It has too little measured depth to judge by."
        step = "Record the camera together with a LiDAR and TF, and run this command on that."
        return Verdict(UNKNOWN, 0, [reason, _trust(evidence), *doubts], [step])

    warnings = [*doubts, *_warnings(evidence, overall)]
    reasons = [_figures(overall, evidence.standing), _trust(evidence), *warnings]
    too_many = evidence.misleading > MAX_MISLEADING * len(evidence.scales)
    if overall.covered < COVERAGE_FOR_CARE or too_many:
        return Verdict(NO, 0, reasons, list(remedies))

    bands = evidence.bands
    least = MIN_IN_A_BAND
    covered_m = _reach_m(bands, lambda b: min(s.covered for s in b.measured) >= least.covered)
    close_m = _reach_m(bands, lambda b: b.measured[0].close >= least.close)
    all_close_m = _reach_m(bands, lambda b: min(s.close for s in b.measured) >= least.close)
    ranges = (f"to {metres} m" if metres else "at no range" for metres in (close_m, all_close_m))
    reasons.insert(0, "The depth itself is accurate {}, and on standing things {}.".format(*ranges))
    if warnings or not (reach_m := min(covered_m, all_close_m)):
        return Verdict(WITH_CARE, covered_m, reasons, list(remedies))
    return Verdict(YES, reach_m, reasons, list(onward))


def _reach_m(bands: list[Band], passes: Callable[[Band], bool]) -> int:
    """Returns where the bands that pass end, going out from the nearest that was measured."""
    onward = dropwhile(lambda band: not band.measured, bands)
    return max((b.far_m for b in takewhile(lambda b: b.measured and passes(b), onward)), default=0)


def _figures(overall: Shares, standing: Shares | None) -> str:
    text = (
        f"In trusted frames, {overall.close:.0%} of the depth is within 25% of the truth, and the "
        f"90% interval holds {overall.covered:.0%} of it."
    )
    if standing is None:
        return text
    return f"{text} On standing things those are {standing.close:.0%} and {standing.covered:.0%}."


def _trust(evidence: Evidence) -> str:
    text = f"The node trusts {evidence.trusted} of these {evidence.frames} frames."
    if not evidence.faults:
        return text
    return f'{text} Its most common fault is "{evidence.faults.most_common(1)[0][0]}".'


def _warnings(evidence: Evidence, overall: Shares) -> list[str]:
    scale = float(np.median(evidence.scales))
    standing = evidence.standing
    found = {
        "The intervals are too narrow.": overall.covered < COVERAGE_FOR_YES,
        "On standing things, the intervals are too narrow.": (
            standing and standing.covered < COVERAGE_FOR_YES <= overall.covered
        ),
        "Too little was measured above the road to judge standing things.": not standing,
        "A planner would often have to do without it.": (
            evidence.trusted < TRUSTED_FOR_YES * evidence.frames
        ),
        f"In {evidence.misleading} of the trusted frames, the intervals miss most of the truth.": (
            evidence.misleading
        ),
        f"The depth is typically {scale:.2f} times the truth, as when the camera's height or its "
        "focal length is wrong.": max(scale, 1 / scale) > SCALE_TOLERANCE,
        f"With under {MIN_FRAMES} measured frames, this is a first impression only.": (
            len(evidence.scales) < MIN_FRAMES
        ),
        f"No standing thing nearer than {evidence.bands[0].far_m} m was measured.": (
            standing and not evidence.bands[0].standing
        ),
    }
    return [sentence for sentence, holds in found.items() if holds]
