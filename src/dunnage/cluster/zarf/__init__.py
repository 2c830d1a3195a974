"""What Zarf keeps in a cluster: its state Secret, package records, labels and image names."""
