"""Scores a prepared model against held-out data."""
