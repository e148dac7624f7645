"""Runs a two-node Ray cluster on loopback. Each line on its input kills the worker node."""

import sys
import time

from ray._private.utils import write_ray_address
from ray.cluster_utils import Cluster
from ray.dashboard.consts import DASHBOARD_AGENT_ADDR_NODE_ID_PREFIX

options = {
    "num_cpus": 1,
    "object_store_memory": 128 * 2**20,
    "resources": {"TPU": 0},
    "dashboard_agent_listen_port": 0,  # Any free one, since the nodes share a machine.
}
head = {"include_dashboard": True, "dashboard_port": int(sys.argv[1]), "temp_dir": sys.argv[2]}
cluster = Cluster(initialize_head=True, head_node_args=options | head)
# As `ray start` does. Without it, a job joins whichever Ray on this machine it finds first.
write_ray_address(cluster.gcs_address, sys.argv[2])
worker = cluster.add_node(**options)
# The dashboard answers before the agent that runs its jobs is up.
agent = f"{DASHBOARD_AGENT_ADDR_NODE_ID_PREFIX}{cluster.head_node.node_id}".encode()
while not cluster.head_node.get_gcs_client().internal_kv_get(agent, b"dashboard"):
    time.sleep(0.2)
print("ready", worker.all_processes["raylet"][0].process.pid, flush=True)
for _ in sys.stdin:
    cluster.remove_node(worker, allow_graceful=False)
cluster.shutdown()
