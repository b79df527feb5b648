"""A results folder, and the records that it holds."""
