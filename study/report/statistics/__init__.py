"""Tests, intervals and verdicts."""
