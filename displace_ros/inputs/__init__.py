"""Recordings and messages -> keyframes."""
