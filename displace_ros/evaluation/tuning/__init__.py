"""Rerun the real recognizer and verifier with other settings, at a small part of a replay's cost."""
