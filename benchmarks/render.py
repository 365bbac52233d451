"""Rendering and generation on one core, against OpenGL on llvmpipe: python benchmarks/render.py [WORLD...]

"default" is the default mix. The peer needs Mesa's EGL driver (on Debian: libegl1 libgl1 libgl1-mesa-dri).
"""

import argparse
import tempfile
import time

import cv2
import numpy as np
from opengl_peer import OpenGLPeer

import simgen
from simgen.config.overrides import parse_assignments
from simgen.render.shot import Shot
from simgen.run.clip_maker import ClipMaker
from trajectories.trajectory import Trajectory


def side_by_side(config, clips, picture=None):
    """Clips a CPU-second of our renderer and of the peer, taking turns on the same clips, and triangles in a clip."""
    maker, peer = ClipMaker(config), OpenGLPeer(config.camera)
    seconds, triangles, pairs = [], [], []
    for clip in maker.clips("test", range(1024, 1024 + clips)):
        simulator, conditions = maker.simulators["embedded"], clip.info["conditions"]
        path = Trajectory(config.camera.times, np.array(clip.info["poses"]))
        (lit,) = Shot(simulator.scene.world, config.camera, path, conditions).lit_stretches()
        if not seconds:
            peer.draw(simulator.renderer, lit)  # compiles its shaders
        theirs, peer_seconds = peer.draw(simulator.renderer, lit)
        start = time.process_time()
        ours = simulator.film([Shot(simulator.scene.world, config.camera, path, conditions)])[0].rgb
        seconds.append((time.process_time() - start, peer_seconds))
        triangles.append(peer.triangles)
        pairs.append(np.vstack([ours[0], theirs[0]]))
    if picture:
        cv2.imwrite(picture, np.hstack(pairs[:: max(1, clips // 8)])[..., ::-1])
    return *(1 / np.mean(seconds, axis=0)), np.mean(triangles)


def end_to_end(config, clips):
    """Clips a CPU-second into PNG shards, with world building and rejected places."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        simgen.generate(folder, config, clips=clips, workers=1, progress=False)
        return clips / (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=["default"])
    parser.add_argument("--clips", type=int, default=2000, help="generated end to end")
    parser.add_argument("--compared", type=int, default=84, help="clips drawn by both")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--picture", help="write both renderers' frames to this PNG")
    arguments = parser.parse_args()
    print("| World | Triangles in view | llvmpipe | Rendering | End to end |\n|---|---|---|---|---|")
    for world in arguments.worlds:
        config = simgen.load_config(
            world=None if world == "default" else world, overrides=parse_assignments(arguments.set)
        )
        ours, peer, triangles = side_by_side(config, arguments.compared, arguments.picture)
        whole = end_to_end(config, arguments.clips)
        rates = " | ".join(f"{rate:.0f} ({rate / peer:.1f}x)" for rate in (ours, whole))
        print(f"| {world} | {triangles:,.0f} | {peer:.1f} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
