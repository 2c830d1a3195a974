"""Moved to `cluster_init/fetch_images.py`."""

from dunnage.cluster_init.fetch_images import DEFAULT_IMAGES, fetch_image

MAKERS_IMAGES, obtain = DEFAULT_IMAGES, fetch_image
