"""Runs a two-node Ray cluster on loopback. Each line on its input kills the worker node."""

import sys

from ray._private.utils import write_ray_address
from ray.cluster_utils import Cluster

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
print("ready", worker.all_processes["raylet"][0].process.pid, flush=True)
for _ in sys.stdin:
    cluster.remove_node(worker, allow_graceful=False)
cluster.shutdown()
