"""The training loop: epochs, steps, batches and checkpoints."""
