"""Who is in a cluster: task and device names, cluster specs and TF_CONFIG."""
