"""What a user says about a file of recordings: which array is which, and what the file leaves out."""

from typing import Any, Literal

from pydantic import Field

from dorsalnet.settings import Checked
from trajectories.errors import InputError

Role = Literal["movie", "trials", "images", "responses", "fps", "delay", "interval", "lags", "test", "names"]


class Layout(Checked, frozen=True):
    """The options of `open_recordings`. A number given here replaces the file's own."""

    arrays: dict[Role, str] = Field({})
    """The file's name for each role, such as {"responses": "data/spikes"}."""
    axes: dict[Literal["movie", "trials", "images", "responses"], str | tuple[str, ...]] = Field({})
    """The order of a role's axes, such as {"responses": "neurons,samples,repeats"}."""
    fps: float | None = Field(None, gt=0)
    delay: int | None = None
    interval: float | None = Field(None, gt=0)
    lags: tuple[int, ...] | None = None
    pixel_range: tuple[float, float] | None = None
    """The stored values of black and white."""
    window: tuple[float, float] | None = None
    """In NWB, when spikes are counted, in seconds from each onset."""

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def refuse_all_but(self, usable: set[str], what: str) -> None:
        if unusable := sorted(self.given().keys() - usable):
            raise InputError(f"{what} has no use for {', '.join(f'`{name}`' for name in unusable)}. Leave that out.")
