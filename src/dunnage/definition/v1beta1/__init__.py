"""Source files in zarf.dev/v1beta1, which are read into the v1alpha1 form that Zarf builds from."""
