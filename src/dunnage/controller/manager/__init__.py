"""The controller: it watches Packages, and starts a pod whenever one has to be worked on."""
