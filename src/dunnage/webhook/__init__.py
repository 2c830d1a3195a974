"""The admission webhook that does the work of Zarf's agent in a cluster that lacks it."""
