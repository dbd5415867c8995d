"""Whether a frame gave a relative depth net its scale."""

from uq_perception.core.faults import NO_SCALE, Faults
from uq_perception.model.graph import AGREEMENT, MIN_AGREEMENT, Tensors


def check_scale(outputs: Tensors, *, road_seen: bool) -> Faults:
    """Finds nothing in the outputs of a model whose depth is metric by itself."""
    if AGREEMENT not in outputs:
        return {}
    if not (share := float(outputs[AGREEMENT][0, 0])) >= MIN_AGREEMENT:
        return {NO_SCALE: f"no scale fits the relative depth to more than {share:.0%} of the view"}
    if not road_seen:
        return {NO_SCALE: "relative depth takes its scale from the road, and none is in view"}
    return {}
