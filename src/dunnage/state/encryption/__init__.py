"""Encryption of stores, saved plans and backups, with age and AWS KMS."""
