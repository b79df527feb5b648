"""A general reader of tables. It knows column roles, and nothing else of recommenders."""
