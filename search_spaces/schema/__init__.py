"""The schemas and readers of the TOML files: studies, stored settings and search spaces."""
