"""Rendered scenes, and pictures of results."""
