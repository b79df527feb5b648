"""What a results folder holds for a cell, and how it is written. Nothing here imports torch."""
