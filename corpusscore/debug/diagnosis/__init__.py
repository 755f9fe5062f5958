"""The parts of `diagnose`, which finds whether the data, the precision or the weights make a model give NaN.

`candidates` and `embeddings` choose the pairs, `pair` runs each forward and backward, `conclusion` sums them
up, and `report` prints that.
"""
