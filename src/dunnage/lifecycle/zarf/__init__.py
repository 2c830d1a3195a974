"""Zarf's own records of packages in a cluster."""
