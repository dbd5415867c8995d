"""Every kind of fault, and the one rule by which faults decide a frame's trust."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum

from uq_perception.errors import PerceptionError


class Level(IntEnum):
    """The levels of diagnostic_msgs/DiagnosticStatus."""

    OK = 0
    WARN = 1
    ERROR = 2


class Effect(IntEnum):
    """What a fault costs its frame. Each effect includes those before it."""

    NOTICE = 0  # nothing
    DISTRUST = 1  # its trust; calibration still learns from it, since that is the cure
    NO_LEARNING = 2  # any part in the calibration, and in its file
    NO_SIGHT = 3  # its objects and obstacles too: the picture is not of what lies ahead now


class Fault(Enum):
    """A kind of fault: the label that users see, its level and its effect.

    They are in the order of reporting, with the likeliest root cause first.
    """

    BACKEND_FAILURE = "backend failure", Level.ERROR, Effect.NO_SIGHT
    INTERNAL_ERROR = "internal error", Level.ERROR, Effect.NO_SIGHT
    BUILDING = "building", Level.WARN, Effect.NO_SIGHT
    INCOMPATIBLE_QOS = "incompatible QoS", Level.ERROR, Effect.NO_SIGHT
    WRONG_TYPE = "wrong type", Level.ERROR, Effect.NO_SIGHT
    NO_IMAGE = "no image", Level.ERROR, Effect.NO_SIGHT
    NO_INTRINSICS = "no calibration", Level.ERROR, Effect.NO_SIGHT
    FROZEN = "frozen", Level.ERROR, Effect.NO_SIGHT
    BLINDED = "blinded", Level.ERROR, Effect.NO_SIGHT
    HIDDEN_ROAD = "blinded", Level.ERROR, Effect.DISTRUST
    MIXED_CAMERAS = "mixed cameras", Level.ERROR, Effect.NO_LEARNING
    WRONG_CLOCK = "wrong clock", Level.ERROR, Effect.NO_LEARNING
    BAD_FRAME = "bad frame", Level.WARN, Effect.NO_SIGHT
    STALE = "stale", Level.WARN, Effect.NO_LEARNING
    NO_TRANSFORM = "no transform", Level.WARN, Effect.NO_LEARNING
    SPEED_MISMATCH = "speed mismatch", Level.WARN, Effect.DISTRUST
    NOT_UPRIGHT = "mount mismatch", Level.WARN, Effect.NO_LEARNING
    MOUNT_MISMATCH = "mount mismatch", Level.WARN, Effect.DISTRUST
    UNFAMILIAR = "unfamiliar", Level.WARN, Effect.NO_LEARNING
    NO_ALIGNMENT = "no scale", Level.WARN, Effect.NO_LEARNING
    NO_ROAD_FOR_SCALE = "no scale", Level.WARN, Effect.DISTRUST
    LIDAR_MISMATCH = "low coverage", Level.WARN, Effect.DISTRUST
    SCALE_UNKNOWN = "scale unknown", Level.WARN, Effect.DISTRUST
    MOUNT_CHANGED = "mount changed", Level.WARN, Effect.NOTICE
    SPEED_UNUSABLE = "speed unusable", Level.WARN, Effect.NOTICE
    NOT_SAVED = "calibration not saved", Level.WARN, Effect.NOTICE
    LOW_COVERAGE = "low coverage", Level.WARN, Effect.NOTICE
    LIDAR_UNUSABLE = "lidar unusable", Level.WARN, Effect.NOTICE
    DETECTIONS_UNUSABLE = "detections unusable", Level.WARN, Effect.NOTICE
    FALLBACK = "fallback", Level.WARN, Effect.NOTICE
    OVERLOAD = "overload", Level.WARN, Effect.NOTICE

    def __init__(self, label: str, level: Level, effect: Effect) -> None:
        self.label = label
        self.level = level
        self.effect = effect

    def because(self, cause: str | None) -> "Faults":
        """Returns this fault with its cause, or no fault where there is no cause."""
        return Faults(((self, cause),)) if cause else NO_FAULTS


_ORDER = list(Fault)


@dataclass(frozen=True)
class Faults:
    """All that is wrong with a frame, each with its cause. `+` joins two, and loses no cause."""

    found: tuple[tuple[Fault, str], ...] = ()

    def __add__(self, other: "Faults") -> "Faults":
        return Faults(self.found + other.found)

    def __iter__(self) -> Iterator[tuple[Fault, str]]:
        return iter(self.found)

    def __contains__(self, fault: Fault) -> bool:
        return any(kind is fault for kind, _ in self)

    def __bool__(self) -> bool:
        return bool(self.found)

    @property
    def level(self) -> Level:
        return max((fault.level for fault, _ in self), default=Level.OK)

    @property
    def effect(self) -> Effect:
        return max((fault.effect for fault, _ in self), default=Effect.NOTICE)

    @property
    def trusted(self) -> bool:
        """Whether the frame's outputs may be acted on."""
        return self.effect < Effect.DISTRUST

    @property
    def may_learn(self) -> bool:
        """Whether calibration may learn from the frame."""
        return self.effect < Effect.NO_LEARNING

    @property
    def image_is_live(self) -> bool:
        """Whether the picture shows what lies ahead now, so that its obstacles count."""
        return self.effect < Effect.NO_SIGHT

    @property
    def notices(self) -> "Faults":
        """Those that leave the frame trusted."""
        return Faults(tuple(one for one in self if one[0].effect is Effect.NOTICE))

    @property
    def objections(self) -> "Faults":
        """Those that withdraw its trust."""
        return Faults(tuple(one for one in self if one[0].effect is not Effect.NOTICE))

    def of(self, fault: Fault) -> "Faults":
        """Returns the causes of one kind."""
        return Faults(tuple(one for one in self if one[0] is fault))

    def by_label(self) -> dict[str, str]:
        """Returns one text for each label, with every cause, in the order of reporting."""
        causes: dict[str, list[str]] = {}
        for fault, cause in sorted(self, key=lambda one: _ORDER.index(one[0])):
            causes.setdefault(fault.label, []).append(cause)
        return {label: ". Also, ".join(texts) for label, texts in causes.items()}


NO_FAULTS = Faults()


class DroppedFrameError(PerceptionError):
    """A frame gets no outputs, for the fault `kind`."""

    def __init__(self, kind: Fault, cause: object) -> None:
        super().__init__(str(cause))
        self.kind = kind
