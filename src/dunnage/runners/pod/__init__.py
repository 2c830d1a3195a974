"""Running a step in a pod, and the worker that the pod runs."""
