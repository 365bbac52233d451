"""An entry of a configuration's `environments` that is recorded in AirSim."""

import hashlib
import sys

from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.simulator import Output, Simulator
from unreal_envs.maps import MapSettings


class AirSimEnvironment(MapSettings):
    def check(self, outputs: tuple[Output, ...]) -> str:
        if "segmentation" in outputs:
            raise InputError(
                f"{self.label} cannot give segmentation: AirSim numbers meshes, not classes. Take it out of outputs."
            )
        if "instances" in outputs:
            raise InputError(f"{self.label} cannot give instances: AirSim draws no movers. Take it out of outputs.")
        if self.instance.attach:
            return ""
        if not self.instance.script:
            raise InputError(
                f"{self.label} needs instance.script (a packaged map's .sh file or folder) or instance.attach "
                '(running instances, such as ["127.0.0.1:41451"]).'
            )
        if sys.platform == "win32":
            raise InputError("Maps cannot be launched on Windows. Start them yourself, and set instance.attach.")
        packs = self.instance.find_script().parent.glob("*/Content/Paks/*.pak")  # too large to read on every run
        return hashlib.sha256(repr(sorted((pack.name, pack.stat().st_size) for pack in packs)).encode()).hexdigest()

    def open_simulator(
        self, camera: Camera, outputs: tuple[Output, ...], worker: int, device: str = "cpu"
    ) -> Simulator:
        from unreal_envs.simulator import AirSimSimulator  # reading a configuration need not wait for it

        return AirSimSimulator(camera, worker)

    def max_workers(self) -> int:
        return self.instance.max_instances()
