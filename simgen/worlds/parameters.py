"""The parameters that several worlds take. Each is a factor, with 1 as the world was designed."""

from typing import Annotated

from pydantic import Field

from trajectories.settings import Settings

Density = Annotated[float, Field(ge=0, le=5, description="How many things there are")]
Height = Annotated[float, Field(ge=0.2, le=5, description="How tall they are")]
Relief = Annotated[float, Field(ge=0, le=5, description="How uneven the ground is")]


class Parameters(Settings):
    """What every world takes. Each adds its function's own arguments."""

    texture_scale: float = Field(1, ge=0.01, le=100, description="How large textures are drawn")
    texture_contrast: float = Field(1, ge=0, le=4, description="0 leaves each surface its mean colour")
