"""`providesCluster`: the cluster that a component makes."""
