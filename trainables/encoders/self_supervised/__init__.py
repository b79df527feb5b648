"""Graph encoders that add a contrastive term of their own to any loss."""
