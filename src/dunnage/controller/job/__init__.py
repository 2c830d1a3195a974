"""What a Package's pod does: one unattended deploy, drift check or removal."""
