"""The Watchdog, which traces a NaN or a spike in a training loop to its samples.

`watchdog` is the public class. Its `recorder` keeps each step: the `calls` of the loss function, and the loss
of each of its `samples`. `history` decides whether a step is alarming. If it is, each of the `ranks` makes a
`replay` of the step, `causes` attributes it to the data, the precision or the code, and `incident` reports
that. `highest` keeps the highest losses, and `listing` shows samples. `origins` gives them their lines and
text, from the `corpus_text` and the `dataset_rows`. `trainer` connects all this to the Hugging Face Trainer.
"""
