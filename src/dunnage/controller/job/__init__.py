"""What a Package's pod does: one whole deploy, drift check or removal, with nobody to ask."""
