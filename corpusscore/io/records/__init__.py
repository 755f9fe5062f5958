"""Fine-tuning records: their shapes, the wording of their prompts, and the sentence inside."""
