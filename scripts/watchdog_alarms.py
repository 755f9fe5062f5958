"""Count the Watchdog's alarms in healthy training on real text.

    python scripts/watchdog_alarms.py train.en train.de [--steps 2000]

A small Transformer is trained on the corpus in three ways, of which the first two make for uneven steps. None
diverges, so every alarm is a false one. The quiet replays of steps with a large gradient are counted too.
"""

import argparse
import logging
import random
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from corpusscore import Watchdog

PAD, EDGE, UNKNOWN = 0, 1, 2
VOCABULARY, WIDTH, LONGEST = 1000, 32, 64
# Pairs in a batch, whether a batch holds pairs of like length, and how token losses are reduced.
SETUPS = [(1, False, "mean"), (8, True, "sum"), (16, False, "mean")]


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LONGEST + 2, WIDTH)
        self.transformer = nn.Transformer(WIDTH, 2, 1, 1, 2 * WIDTH, batch_first=True)
        self.output = nn.Linear(WIDTH, VOCABULARY)
        self.calls = 0

    def forward(self, source: Tensor, target: Tensor, reduction: str) -> Tensor:
        self.calls += 1
        previous = target[:, :-1]
        states = self.transformer(
            *(self.words(ids) + self.places.weight[: ids.shape[1]] for ids in (source, previous)),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(previous.shape[1]),
            src_key_padding_mask=source == PAD,
            memory_key_padding_mask=source == PAD,
        )
        logits, labels = self.output(states).flatten(0, 1), target[:, 1:].flatten()
        return functional.cross_entropy(logits, labels, ignore_index=PAD, reduction=reduction)


def read_side(path: Path) -> list[Tensor]:
    lines = [line.lower().split()[:LONGEST] for line in path.read_text(encoding="utf-8").split("\n")[:-1]]
    common = Counter(word for line in lines for word in line).most_common(VOCABULARY - UNKNOWN - 1)
    ids = {word: number for number, (word, _) in enumerate(common, UNKNOWN + 1)}
    return [torch.tensor([EDGE, *(ids.get(word, UNKNOWN) for word in line), EDGE]) for line in lines]


def batches(targets: list[Tensor], size: int, by_length: bool) -> Iterator[list[int]]:
    rng = random.Random(0)
    while True:
        rows = rng.sample(range(len(targets)), len(targets))
        if by_length:
            rows.sort(key=lambda row: len(targets[row]))
        epoch = [rows[start : start + size] for start in range(0, len(rows), size)]
        yield from rng.sample(epoch, len(epoch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sides", type=Path, nargs=2)
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    sides = [read_side(path) for path in arguments.sides]
    logging.disable()
    for size, by_length, reduction in SETUPS:
        torch.manual_seed(0)
        model = Model()
        optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
        watchdog = Watchdog(model, on_trip="warn", folder=None)
        for rows in islice(batches(sides[1], size, by_length), arguments.steps):
            batch = [pad_sequence([side[row] for row in rows], batch_first=True) for side in sides]
            watchdog.watch(model, *batch, reduction, lines=[row + 1 for row in rows]).backward()
            watchdog.check()
            optimizer.step()
            optimizer.zero_grad()
        setup = f"batches of {size}{' of like length' if by_length else ''}, {reduction} loss"
        print(
            f"{setup}: {len(watchdog.incidents)} alarms, {model.calls - arguments.steps} replays", flush=True
        )
        for incident in watchdog.incidents:
            print(" ", *incident.sentences[:2])


if __name__ == "__main__":
    main()
