"""Signals in, a noise score and reasons out.

`fitting` learns from a `sample` of the corpus. The `scorer` then measures each pair's `signals`, compares
them with the `norms`, asks the `combiner` for the odds of each kind of noise, and gives the `verdicts`.
"""
