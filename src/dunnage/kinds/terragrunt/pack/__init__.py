"""Checking a tree, and packing it with its sources, providers and programs."""
