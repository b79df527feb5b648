"""The command line. `registry.py` lists the commands, and each is declared in a file of its own.

A command imports its work inside its function, so that help and mistakes answer at once.
"""

from study.run.entry import main

__all__ = ["main"]
