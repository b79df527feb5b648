"""Encoders that learn from the user-item pairs alone."""
