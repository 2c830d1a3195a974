"""The verbs, and the scheduler that they share."""
