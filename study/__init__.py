"""Runs studies and reports them."""
