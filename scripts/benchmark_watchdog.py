"""Measure what the Watchdog adds to a training step of Transformer-base.

    python scripts/benchmark_watchdog.py [--device cuda] [--steps 5] [--pairs 32] [--length 32]

Steps with and without it alternate. The difference between two long steps is mostly noise, so the time spent
inside the watchdog is also measured directly. The script ends with the cost of one incident.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusscore import Watchdog

VOCABULARY, WIDTH = 32_000, 512


class TransformerBase(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.transformer = nn.Transformer(WIDTH, 8, 6, 6, 2048, batch_first=True)
        self.output = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.output.weight = self.embedding.weight
        nn.init.normal_(self.embedding.weight, std=WIDTH**-0.5)

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(previous.shape[1], previous.device)
        embedded = (self.embedding(ids) * WIDTH**0.5 for ids in (source, previous))
        return self.output(self.transformer(*embedded, tgt_mask=mask, tgt_is_causal=True))


class Bench:
    def __init__(self, device: str, pairs: int, length: int) -> None:
        self.device, self.shape = torch.device(device), (pairs, length)
        self.model = TransformerBase().to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), 1e-4, fused=True)
        self.watchdog = Watchdog(self.model, on_trip="skip", folder=None)
        self.seconds: dict[str, float] = {}

    @contextmanager
    def clock(self, name: str, wait: bool = True) -> Iterator[None]:
        started = self._now(wait)
        yield
        self.seconds[name] = self._now(wait) - started

    def _now(self, wait: bool) -> float:
        if wait and self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def loss(self, source: Tensor, target: Tensor, factor: float) -> Tensor:
        on_gpu = self.device.type == "cuda"
        with self.clock("forward", wait=False), torch.autocast("cuda", torch.bfloat16, enabled=on_gpu):
            logits = self.model(source, target.roll(1, 1))
            return (
                functional.cross_entropy(logits.flatten(0, 1), target.flatten(), label_smoothing=0.1) * factor
            )

    def step(self, watched: bool, factor: float = 1.0) -> dict[str, float]:
        batch = (*torch.randint(VOCABULARY, (2, *self.shape), device=self.device), factor)
        lines = torch.arange(self.shape[0]) + 1
        with self.clock("step"):
            with self.clock("watch", wait=False):
                loss = self.watchdog.watch(self.loss, *batch, lines=lines) if watched else self.loss(*batch)
            loss.backward()
            if watched:
                with self.clock("check"):
                    self.watchdog.check()
            self.optimizer.step()
            self.optimizer.zero_grad()
        return dict(self.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=5, help="of each kind")
    parser.add_argument("--pairs", type=int, default=32)
    parser.add_argument("--length", type=int, default=32, help="tokens on each side")
    arguments = parser.parse_args()
    logging.disable()
    torch.manual_seed(0)
    bench = Bench(arguments.device, arguments.pairs, arguments.length)
    bench.step(watched=True)  # warms up
    plain, watched = zip(
        *[(bench.step(False), bench.step(True)) for _ in range(arguments.steps)], strict=True
    )

    without, within = (median(step["step"] for step in steps) for steps in (plain, watched))
    own = median(step["watch"] - step["forward"] + step["check"] for step in watched)
    weights = sum(weight.numel() for weight in bench.model.parameters())
    print(f"{weights / 1e6:.0f}M weights, {arguments.pairs} pairs of {arguments.length} tokens a side")
    print(f"median step without: {without * 1000:,.1f} ms")
    print(f"median step with:    {within * 1000:,.1f} ms ({within / without - 1:+.1%})")
    print(f"inside the watchdog: {own * 1000:,.1f} ms ({own / without:.2%})")
    assert not bench.watchdog.incidents
    incident = bench.step(watched=True, factor=float("nan"))["check"]
    print(f"one incident:        {incident * 1000:,.1f} ms ({incident / without:.1f} steps)")


if __name__ == "__main__":
    main()
