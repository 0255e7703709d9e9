"""Descriptor -> candidates."""
