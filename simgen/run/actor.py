"""A worker as a Ray actor: the side that runs on the nodes."""

import logging
import os
import socket
import time
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import NamedTuple

import cv2
import psutil

from shards.clip import Clip
from shards.manifest import Shard
from shards.store import Store
from simgen.config.corpus import Config
from simgen.run.cluster import given_a_gpu, node_gpus, node_id
from simgen.run.fingerprint import check_environments, installation
from simgen.run.gpu_pool import GpuPool, open_worker
from simgen.run.gpu_share import on_given_gpu
from simgen.run.plan import Job
from simgen.run.redraw import draw_sample
from simgen.run.worker import Report, Reports, Worker
from trajectories.errors import InputError


class Host(NamedTuple):
    """Where an actor runs."""

    name: str
    node: str
    pid: int
    started: float
    installation: str


class Actor:
    """Works in short turns, so that the driver hears of progress and can have it close at any time."""

    def __init__(self) -> None:
        self.worker: Worker | GpuPool | None = None
        self.reports: Reports | None = None
        self.records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        for package in ("simgen", "shards", "unreal_envs"):
            logging.getLogger(package).addHandler(QueueHandler(self.records))
        cv2.setNumThreads(1)

    def host(self) -> Host:
        return Host(socket.gethostname(), node_id(), os.getpid(), psutil.Process().create_time(), installation())

    def start(self, config: Config, store: Store, number: int, fingerprint: str, directory: str) -> None:
        """Prove that this node has the driver's maps, and puts shards where the driver looks."""
        self.config, self.store, self.number = on_given_gpu(config) if given_a_gpu() else config, store, number
        self.gpus = node_gpus() if config.device == "cuda" else 1
        with suppress(OSError):  # if it is not here, a file that needs it is missed below
            os.chdir(directory)
        node = f"The node {socket.gethostname()}"
        if not store.claimed():
            raise InputError(
                f"{node} does not see {store} as this command does. Use a folder that every node mounts at the same "
                "path, or a bucket."
            )
        try:
            own = check_environments(config)
        except (InputError, OSError) as error:
            raise InputError(f"{node} cannot record this configuration: {error}") from None
        if own != fingerprint:
            raise InputError(f"{node} has maps that differ from this command's. Install the same on every node.")

    def draw_sample(self, jobs: list[Job]) -> list[Clip]:
        return draw_sample(self.config, jobs)

    def work(self, jobs: list[Job], seconds: float) -> tuple[dict[Job, Report], list[logging.LogRecord]]:
        """Begin some shards, or with none go on. After `seconds` or a finished shard, return the news and the log."""
        if jobs:
            self._end_shards()
            self.worker = self.worker or open_worker(self.config, jobs, self.number, self.gpus)
            self.reports = self.worker.write_all(self.store, jobs)
        assert self.reports
        news, deadline = {}, time.monotonic() + seconds
        try:
            for job, report in self.reports:
                news[job] = report
                if isinstance(report, Shard) or time.monotonic() > deadline:
                    break
        except Exception:
            self.close()  # the next try gets fresh simulators
            raise
        return news, [self.records.get() for _ in range(self.records.qsize())]

    def close(self) -> None:
        worker, self.worker = self.worker, None
        try:
            self._end_shards()
        finally:
            if worker:
                worker.close()

    def _end_shards(self) -> None:
        if self.reports:
            self.reports.close()
