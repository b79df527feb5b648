"""Finds the best model for one dataset in a given time. Only `closing.py` holds test data."""
