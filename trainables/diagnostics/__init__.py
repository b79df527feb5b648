"""Measurements of a trained model that only figures use."""
