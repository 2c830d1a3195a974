"""Filling in Zarf's `###ZARF_…###` tokens and Go templates."""
