"""From a command's words to the cells that it needs."""
