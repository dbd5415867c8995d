"""The settings of one camera's stream. Each may change between frames."""

from pydantic import BaseModel, ConfigDict, Field


class StreamSettings(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    confidence: float = Field(
        default=0.9, ge=0.5, le=0.99, description="Probability that the interval holds the truth"
    )
    output_scale: float = Field(
        default=1.0, ge=0.05, le=1.0, description="Size of the outputs relative to the input"
    )
    max_frame_age: float = Field(
        default=1.0,
        ge=0.01,
        le=3600.0,
        description="Seconds after its stamp at which a frame is stale",
    )
    roadside_is_free: bool = Field(
        default=False, description="A flat pavement or verge counts as free space"
    )
