"""On random figures, each sentence of a verdict says what its figures do."""

import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import pytest

from uq_perception.tools.evaluate.evidence import EDGES_M, Band, Shares
from uq_perception.tools.evaluate.report.verdict import judge

pytestmark = pytest.mark.evaluate

RANK = ["no", "unknown", "with care", "yes"].index
LIMITS = (0.75, 0.8, 0.85)
GROUPS = {"everything": "", "standing": " of standing things"}
NUMBER = r"([\d.]+)%"


@dataclass
class Figures:
    """What `judge` reads of an `Evidence`."""

    frames: int
    trusted: int
    misleading: int
    scales: list[float]
    everything: Shares | None
    standing: Shares | None
    bands: list[Band]

    @property
    def faults(self):
        return Counter(["blinded"] * (self.frames - self.trusted))


def random_figures(rng):
    """Most are good, and many lie within rounding of a limit."""

    def share():
        at_a_limit = rng.choice(LIMITS) + rng.choice([-4e-3, -1e-9, 0, 4e-3])
        values = rng.uniform(0.85, 1), at_a_limit, rng.uniform(0.4, 0.85)
        return rng.choices(values, (0.8, 0.15, 0.05))[0]

    def both(standing_measured=True):
        everything = Shares(share(), share()) if rng.random() > 0.03 else None
        measured = everything and standing_measured and rng.random() > 0.06
        return everything, Shares(share(), share()) if measured else None

    everything, standing = both()
    frames = rng.randrange(5, 300)
    trusted = frames if rng.random() < 0.7 else rng.randrange(1, frames)
    misleading = 0 if rng.random() < 0.9 else min(trusted, rng.randrange(1, 9))
    scales = [rng.lognormvariate(0, 0.05)] * trusted
    bands = [Band(*edges_m, *both(bool(standing))) for edges_m in pairwise(EDGES_M)]
    return Figures(frames, trusted, misleading, scales, everything, standing, bands)


def verdict_of(figures):
    return judge(figures, remedies=["mend"], onward=["drive"])


@pytest.fixture(scope="module")
def cases():
    rng = random.Random(0)
    found = [(figures, verdict_of(figures)) for figures in map(random_figures, [rng] * 1000)]
    counts = Counter(verdict.answer for _, verdict in found)
    assert len(counts) == 4
    assert min(counts.values()) > 20
    return found


def quoted_truly(printed, share, limit):
    """Whether a printed percentage is the share, and lies on the same side of the limit."""
    same_side = (float(printed) < round(100 * limit)) == (share < limit)
    return same_side and abs(float(printed) - 100 * share) < 0.501


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(
    ("measure", "subject", "blame", "overall_limit", "band_limit"),
    [
        ("close", "depth", "too rough", 0.75, 0.75),
        ("covered", "90% intervals", "too narrow", 0.85, 0.8),
    ],
)
def test_a_share_is_blamed_just_where_it_misses_its_limit(
    cases, group, measure, subject, blame, overall_limit, band_limit
):
    subject = f"{subject}{GROUPS[group]} (?:is|are)"
    for figures, verdict in cases:
        text = verdict.as_text()
        overall = re.search(
            rf"Overall, the {subject} (.*?): \D*{NUMBER}.*?, and \D*{NUMBER}(.*)", text
        )
        if not getattr(figures, group):
            assert not overall
            continue
        state, printed, limit, rest = overall.groups()
        share = getattr(getattr(figures, group), measure)
        assert (blame in state) == (share < overall_limit) == (float(printed) < float(limit))
        assert quoted_truly(printed, share, float(limit) / 100)

        named = dict(re.findall(rf"from (\d+) to \d+ m \({NUMBER}\)", rest))
        assert not named or f"range needs {band_limit:.0%}" in rest
        near = rf"- The {subject} {blame} in the nearest 10 m: \D*{NUMBER}.* {band_limit:.0%} is"
        if nearest := re.search(near, text):
            named["0"] = nearest[1]
        measured = {str(b.near_m): getattr(b, group) for b in figures.bands if getattr(b, group)}
        shares = {near_m: getattr(both, measure) for near_m, both in measured.items()}
        assert named.keys() == {near_m for near_m, share in shares.items() if share < band_limit}
        assert all(quoted_truly(named[near_m], shares[near_m], band_limit) for near_m in named)


def test_what_is_too_few_is_said_to_be(cases):
    for figures, verdict in cases:
        text = verdict.as_text()
        assert ("100 points of measured depth, which is too few" in text) == (
            not figures.everything
        )
        if not figures.everything:
            continue
        assert (f"impression: {figures.trusted}, and 20 are" in text) == (figures.trusted < 20)
        assert ("standing things, which is too few" in text) == (not figures.standing)
        sparse = "".join(reason for reason in verdict.reasons if reason.startswith("Fewer than"))
        for band in figures.bands if figures.standing else ():
            assert (f"from {band.near_m} to" in sparse) == (not band.standing)


def test_the_trust_and_the_scale_are_quoted_truly(cases):
    for figures, verdict in cases:
        text = verdict.as_text()
        assert f"trusts {figures.trusted} of these {figures.frames} frames" in text
        if figures.trusted < figures.frames:
            printed, limit = re.search(rf"frames \({NUMBER}\), and \D*{NUMBER}", text).groups()
            assert quoted_truly(printed, figures.trusted / figures.frames, float(limit) / 100)
        scale = figures.scales[0]
        said = re.search(r"typically ([\d.]+) times the truth, and 0.91 to 1.10 is allowed", text)
        assert bool(said) == bool(figures.everything and not 1 / 1.1 <= scale <= 1.1)
        if said:
            assert float(said[1]) == pytest.approx(scale, abs=0.01)
            assert not 0.91 <= float(said[1]) <= 1.1


def test_the_range_stated_is_the_whole_range_that_was_measured_and_passes(cases):
    for figures, verdict in cases:
        least_close = {"yes": 0.75, "with care": 0}.get(verdict.answer, 2)
        passes = [
            all(one and one.close >= least_close and one.covered >= 0.8 for one in band[2:])
            for band in figures.bands
        ]
        assert verdict.reach_m == EDGES_M[[*passes, False].index(False)]
        assert re.findall(r"to (\d+) m", verdict.headline) == (
            [str(verdict.reach_m)] if verdict.reach_m else []
        )


def test_a_yes_needs_every_overall_figure_and_a_range(cases):
    for figures, verdict in cases:
        overall = figures.everything, figures.standing
        nearest = figures.bands[0][2:]
        earned = (
            all(one and one.close >= 0.75 and one.covered >= 0.85 for one in overall)
            and all(one and one.close >= 0.75 and one.covered >= 0.8 for one in nearest)
            and figures.trusted >= max(20, 0.9 * figures.frames)
            and 1 / 1.1 <= figures.scales[0] <= 1.1
            and not figures.misleading
        )
        assert (verdict.answer == "yes") == earned


def test_worse_figures_never_earn_a_better_answer_or_a_longer_range(cases):
    rng = random.Random(1)

    def lowered(shares):
        return shares and Shares(*(one - max(0, rng.uniform(-0.8, 0.2)) for one in shares))

    changed = 0
    for figures, verdict in cases:
        worse = replace(
            figures,
            frames=figures.frames + rng.choice([0, 0, 0, 40]),
            misleading=figures.misleading + int(rng.random() < 0.1),
            everything=lowered(figures.everything),
            standing=lowered(figures.standing),
            bands=[Band(*band[:2], *map(lowered, band[2:])) for band in figures.bands],
        )
        after = verdict_of(worse)
        assert RANK(after.answer) <= RANK(verdict.answer)
        assert after.answer != verdict.answer or after.reach_m <= verdict.reach_m
        changed += after.answer != verdict.answer
    assert changed > 100
