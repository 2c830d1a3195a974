"""What users write: models, loading and references."""
