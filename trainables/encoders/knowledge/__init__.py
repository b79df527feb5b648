"""Models that use a knowledge graph, and the graph code that they share."""
