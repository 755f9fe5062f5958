"""A plain Transformer to train and translate with. Of corpusscore it uses the optimiser, and nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusscore.model.optimiser import Muon

UNKNOWN, PAD, END, START = range(4)
MAX_TOKENS = 120  # training leaves out a pair with a longer side
HEAD_WIDTH = 32
WARM_UP_SHARE, COOL_DOWN_SHARE = 0.04, 0.7
ADAM_RATE = 0.4  # as a multiple of Muon's
LABEL_SMOOTHING = 0.1
TRANSLATED_TOKENS = 8000

Ids = Sequence[list[int]]
# While translating: each attention's keys and values so far.
Cache = dict[nn.Module, Tensor]


@dataclass(frozen=True)
class Size:
    vocabulary: int
    width: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    dropout: float
    step_tokens: int  # padded, on the longer side
    steps: int
    learning_rate: float


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, False) for _ in range(4))

    def forward(
        self, states: Tensor, mask: Tensor | None, memory: Tensor | None = None, cache: Cache | None = None
    ) -> Tensor:
        """Attention over the states themselves or over `memory`. Without a mask it is causal."""
        states, known = self.norm(states), None if cache is None else cache.get(self)
        if memory is None or known is None:
            read = states if memory is None else memory
            new = torch.stack([self.key(read), self.value(read)])
            known = new if known is None else torch.cat([known, new], 2)
        if cache is not None:
            cache[self] = known
        heads = (each.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for each in (self.query(states), *known))
        context = functional.scaled_dot_product_attention(*heads, mask, is_causal=mask is cache is None)
        return self.output(context.transpose(1, 2).flatten(2))


class Translator(nn.Module):
    """An encoder and a decoder with the norms first, and one table for both embeddings and the output."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        width = size.width

        def layer(attentions: int) -> nn.ModuleList:
            up, down = nn.Linear(width, size.feed_forward, False), nn.Linear(size.feed_forward, width, False)
            feed_forward = nn.Sequential(nn.LayerNorm(width), up, nn.ReLU(), down)
            return nn.ModuleList([*(Attention(width) for _ in range(attentions)), feed_forward])

        self.table = nn.Parameter(torch.randn(size.vocabulary, width) * width**-0.5)
        self.encoder = nn.ModuleList(layer(1) for _ in range(size.encoder_layers))
        self.decoder = nn.ModuleList(layer(2) for _ in range(size.decoder_layers))
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(size.dropout)
        angles = torch.arange(2048)[:, None] * 10_000 ** (-torch.arange(width // 2) / (width // 2))
        self.positions = nn.Buffer(torch.cat([angles.sin(), angles.cos()], 1))

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor]:
        states, mask = self._embed(source), (source != PAD)[:, None, None]
        for attention, feed_forward in self.encoder:
            states = states + self.dropout(attention(states, mask))
            states = states + self.dropout(feed_forward(states))
        return self.encoder_norm(states), mask

    def decode(
        self, target: Tensor, memory: Tensor, mask: Tensor, cache: Cache | None = None, position: int = 0
    ) -> Tensor:
        """The logits of each next token."""
        states = self._embed(target, position)
        for own, cross, feed_forward in self.decoder:
            states = states + self.dropout(own(states, None, None, cache))
            states = states + self.dropout(cross(states, mask, memory, cache))
            states = states + self.dropout(feed_forward(states))
        return functional.linear(self.decoder_norm(states), self.table)

    def _embed(self, ids: Tensor, position: int = 0) -> Tensor:
        embedded = functional.embedding(ids, self.table) * self.table.shape[1] ** 0.5
        return self.dropout(embedded + self.positions[position : position + ids.shape[1]])


def train(sources: Ids, targets: Ids, size: Size, seed: int, device: str) -> Translator:
    torch.manual_seed(seed)
    model, random = Translator(size).to(device), np.random.default_rng(seed)
    lengths = np.maximum([*map(len, sources)], [*map(len, targets)]) + 1
    matrices = [each for each in model.parameters() if each.ndim == 2 and each is not model.table]
    others = [model.table, *(each for each in model.parameters() if each.ndim == 1)]
    adam = torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)
    muons = [
        Muon(
            [each.data for each in matrices],
            [at for at, each in enumerate(matrices) if each.shape == shape],
            torch.float32,
        )
        for shape in {each.shape for each in matrices}
    ]

    def epochs() -> Iterator[np.ndarray]:
        rows = np.flatnonzero(lengths <= MAX_TOKENS)
        while True:
            batches = _batches(
                rows[np.argsort(-lengths[rows] - 3 * random.random(len(rows)))], lengths, size.step_tokens
            )
            yield from (batches[at] for at in random.permutation(len(batches)))

    for step, rows in enumerate(islice(epochs(), size.steps)):
        source = _padded([[*sources[row], END] for row in rows], device)
        target = _padded([[START, *targets[row], END] for row in rows], device)
        with _mixed_precision(device):
            logits = model.decode(target[:, :-1], *model.encode(source)).flatten(0, 1)
            labels = target[:, 1:].flatten()
            loss = functional.cross_entropy(logits, labels, ignore_index=PAD, label_smoothing=LABEL_SMOOTHING)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        done = (step + 0.5) / size.steps
        rate = size.learning_rate * min(done / WARM_UP_SHARE, 1, (1 - done) / COOL_DOWN_SHARE)
        adam.param_groups[0]["lr"] = ADAM_RATE * rate
        adam.step()
        for muon in muons:
            muon.update([each.grad for each in matrices], torch.ones(()), rate, step + 1)
        model.zero_grad()
    return model.eval()


@torch.inference_mode()
def translate(model: Translator, sources: Ids, device: str) -> list[list[int]]:
    """The greedy translation of each source."""
    lengths, translations = np.array([*map(len, sources)]) + 1, {}
    for rows in _batches(np.argsort(-lengths), lengths, TRANSLATED_TOKENS):
        with _mixed_precision(device):
            memory, mask = model.encode(_padded([[*sources[row], END] for row in rows], device))
            cache: Cache = {}
            tokens = [_padded([[START]] * len(rows), device)]
            for position in range(memory.shape[1] * 3 // 2 + 5):
                best = model.decode(tokens[-1], memory, mask, cache, position).argmax(2)
                tokens.append(best.masked_fill(tokens[-1] == END, END))
                if (tokens[-1] == END).all():
                    break
        translations |= zip(rows.tolist(), torch.cat(tokens[1:], 1).tolist(), strict=True)
    return [[token for token in translations[row] if token != END] for row in range(len(sources))]


def _batches(longest_first: np.ndarray, lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    batches, start = [], 0
    while start < len(longest_first):
        batches.append(longest_first[start : start + max(tokens // lengths[longest_first[start]], 1)])
        start += len(batches[-1])
    return batches


def _padded(rows: Ids, device: str) -> Tensor:
    longest = max(map(len, rows))
    return torch.tensor([row + [PAD] * (longest - len(row)) for row in rows], device=device)


def _mixed_precision(device: str) -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, enabled=device != "cpu")
