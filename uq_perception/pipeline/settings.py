"""The settings of one camera's stream. Each may change between frames."""

from pydantic import BaseModel, ConfigDict, Field, model_validator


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
    obstacle_min_height: float = Field(
        default=0.25, ge=0.05, le=2.0, description="Metres above the road where obstacles begin"
    )
    obstacle_max_height: float = Field(
        default=3.0, ge=0.2, le=10.0, description="Metres above which the vehicle passes under"
    )
    obstacle_range: float = Field(
        default=40.0, ge=1.0, le=80.0, description="Metres out to which obstacles are published"
    )
    blind_zone_memory: float = Field(
        default=30.0,
        ge=0.0,
        le=3600.0,
        description="Seconds for which a low obstacle that has passed under the picture is kept",
    )

    @model_validator(mode="after")
    def _band_is_open(self) -> "StreamSettings":
        if self.obstacle_min_height >= self.obstacle_max_height:
            raise ValueError("obstacle_min_height must be under obstacle_max_height")
        return self
