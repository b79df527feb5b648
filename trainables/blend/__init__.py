"""Blends of other methods: the model, and the choice of its weights on validation data."""
