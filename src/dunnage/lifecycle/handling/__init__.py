"""A package that is built: finding, trusting, opening, inspecting, signing and publishing it."""
