"""Light, season and weather."""

from typing import Annotated

from pydantic import Field

from trajectories.distributions import ZERO, Distribution, Drawn, among, between

SEASONS = ("summer", "autumn", "winter")


class Conditions(Drawn):
    hour: Annotated[Distribution, between(0, 24)] = Field(
        Distribution("uniform", (5, 20)), description="Of a midsummer day at 47.6° north, which is light from 4 to 21"
    )
    season: Annotated[Distribution, among(*SEASONS)] = Field(
        Distribution("choice", ("summer",)), description="summer, autumn (turned leaves) or winter (snow cover)"
    )
    cloud: Annotated[Distribution, between(0, 1)] = Field(
        Distribution("uniform", (0.1, 0.6)), description="0 is a clear sky. From 0.55 the sun fades, and 1 is overcast"
    )
    fog: Annotated[Distribution, between(0, 1)] = Field(
        ZERO, description="A third of the light gets through about 9 / fog² metres"
    )
    rain: Annotated[Distribution, between(0, 1)] = Field(ZERO, description="Falling rain, 0 to 1")
    snow: Annotated[Distribution, between(0, 1)] = Field(ZERO, description="Falling snow, 0 to 1")
    leaves: Annotated[Distribution, between(0, 1)] = Field(ZERO, description="Falling leaves, 0 to 1")
