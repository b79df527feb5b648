"""The machine and the process that train."""
