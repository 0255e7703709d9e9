"""Fitting models to pictures."""
