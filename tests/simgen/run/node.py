"""One node of a test cluster, at an address that it is given: `node.py ADDRESS HEAD_ADDRESS FOLDER`."""

import os
import signal
import sys
from pathlib import Path

from simgen.run.cluster import OBJECT_STORE_BYTES, private_settings

address, head, folder = sys.argv[1:]
token = os.environ["RAY_AUTH_TOKEN"]
with private_settings():  # so it neither looks for its address nor starts the part that asks for cloud metadata
    os.environ["RAY_AUTH_TOKEN"] = token  # the cluster's, in place of this process's own
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_timeout_ms": 2000}
    first = {"gcs_server_port": 6379, "temp_dir": folder, "include_dashboard": False, "_system_config": checks}
    options = first if address == head else {"gcs_address": f"{head}:6379"}
    parameters = RayParams(node_ip_address=address, num_cpus=1, object_store_memory=OBJECT_STORE_BYTES, **options)
    node = Node(parameters, head=address == head, spawn_reaper=False)
    Path(f"up-{address}").touch()
    signal.pause()
