"""The Watchdog, which traces a NaN or a spike in a training loop to its samples.

`watchdog` is the public class. Its `recorder` turns the `calls` of the loss function into a step, with the
`losses` of its samples, and `history` decides whether that step is alarming. If it is, every rank makes a
`replay` and collects `evidence`. `suspects` finds the samples behind it, `causes` blames the data, the
precision or the code, and `incident` reports that. `origins` gives samples their lines and text.
"""
