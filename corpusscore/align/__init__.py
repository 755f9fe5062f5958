"""Word alignment, and sentence alignment for sides that have slipped out of step. No torch.

`lexicon` and `coverage` align the words within a pair, for the noise signals. `pieces` aligns the sentences
within a long pair, along a `piece_path`. The rest aligns lines:

1. `sketches` reduces each line to 8 bytes: its length, punctuation, numbers and names. `sides` holds them.
2. `coarse_path` follows the offset between the sides through the corpus, on the sketches alone.
3. `fine_path` finds the exact links in windows along that path. A `link_scorer` adds the words of a
   `glossary` to the sketches, and a `lattice` turns its scores into probabilities. `stretches` chooses
   among the links.
4. `shifts` reports the stretches of links whose offset is not 0, for `check` and `score`.
5. `realigning` arranges every line in a row by the same links, for `repair` and `--mend`.

A link pairs a source line with a target line, or two lines of one side with one of the other. Its offset is
the target line less the source line. Evidence is a log likelihood ratio in nats, of translations against
mere neighbours. Neighbours are the right comparison, because in a sorted corpus they are alike too.
"""
