"""Running one step, on this machine or in a pod."""
