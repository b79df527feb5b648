"""A study's tables, in every format."""
