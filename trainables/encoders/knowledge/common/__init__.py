"""Building blocks that several knowledge-graph models share."""
