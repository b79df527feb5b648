"""Takes a finished method, refits it on all rows, and writes lists, vectors or an export."""
