"""`dataInjections`: directories that are copied into pods while their charts are installed."""
