"""All that knows Ray: the cluster, its actors, and their pools."""
