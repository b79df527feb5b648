"""One file for each command's work. The command line and the Python API both call these."""
