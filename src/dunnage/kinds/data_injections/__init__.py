"""`dataInjections`: folders that are copied into pods while their charts are installed."""
