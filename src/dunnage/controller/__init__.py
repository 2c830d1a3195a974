"""The controller: `manager/` watches Packages, `job/` runs in their pods, `client/` is its CLI."""
