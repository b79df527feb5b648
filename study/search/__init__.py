"""Optuna choosing a method's settings, on validation data only."""
