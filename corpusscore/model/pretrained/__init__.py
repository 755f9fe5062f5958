"""Hugging Face checkpoints of the Marian, M2M100/NLLB and T5/mT5 families, read into our own Transformer."""
