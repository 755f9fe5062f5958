"""The lexicon, shifts and repair. No torch."""
