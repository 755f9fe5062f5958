"""One Transformer, its tokenizers, its checkpoints and its training."""
