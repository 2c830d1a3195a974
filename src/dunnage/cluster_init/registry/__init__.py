"""The image registry that `dunnage init` installs, and how its first image gets there."""
