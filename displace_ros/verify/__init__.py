"""Candidates -> verdict."""
