"""What a Package's pod does: one whole verb, with nobody to ask."""
