"""The filter class, loaded and run by OpusFilter itself."""

import json

import pytest
import yaml
from opusfilter import ConfigurationError
from opusfilter.opusfilter import OpusFilter

from corpusscore.integrations.opusfilter import CorpusScoreFilter
from tests.support.streams import sample_pairs

STEPS = """
- type: score
  parameters:
    inputs: [in.en, in.de]
    output: scores.jsonl
    filters: &filters
      - CorpusScoreFilter: {model: model, device: cpu, precision: fp32}
        module: corpusscore.integrations.opusfilter
- type: filter
  parameters: {inputs: [in.en, in.de], outputs: [kept.en, kept.de], filters: *filters}
- type: filter
  parameters:
    {inputs: [in.en, in.de], outputs: [dropped.en, dropped.de], filterfalse: true, filters: *filters}
"""


def test_its_steps_agree_with_a_run(sample_run, sample_model, tmp_path):
    pairs = sample_pairs(sample_run)
    (tmp_path / "model").symlink_to(sample_model)
    (tmp_path / "in.en").write_text("".join(f"{pair.source}\n" for pair in pairs) + "\n")
    (tmp_path / "in.de").write_text("".join(f"{pair.target}\n" for pair in pairs) + "Leer\n")
    OpusFilter(
        {"common": {"output_directory": str(tmp_path)}, "steps": yaml.safe_load(STEPS)}
    ).execute_steps()

    def lines(name):
        return (tmp_path / name).read_text().split("\n")[:-1]

    scores = [json.loads(line)["CorpusScoreFilter"] for line in lines("scores.jsonl")]
    assert scores == pytest.approx([*(pair.score for pair in pairs), 1.0], abs=0.01)
    assert lines("kept.de") == [pair.target for pair in pairs if not pair.flagged]
    assert lines("dropped.de") == [*(pair.target for pair in pairs if pair.flagged), "Leer"]


def test_it_batches_and_honours_the_declared_thresholds(sample_run, sample_model, monkeypatch):
    pairs = [("", "Leer"), *((pair.source, pair.target) for pair in sample_pairs(sample_run))]
    screen = CorpusScoreFilter(str(sample_model), threshold=CorpusScoreFilter.accept_threshold, name="any")
    batches, score = [], screen._scorer.score
    monkeypatch.setattr(screen._scorer, "score", lambda chunk: batches.append(len(chunk)) or score(chunk))
    assert list(screen.filter(iter(pairs))) == pairs
    screen.threshold = CorpusScoreFilter.reject_threshold
    assert list(screen.filterfalse(iter(pairs))) == pairs
    assert batches == [len(pairs)] * 2
    with pytest.raises(ConfigurationError, match="two inputs"):
        list(screen.score([("one", "eins", "un")]))


def test_a_pair_with_a_line_separator_does_not_pass(sample_run, sample_model):
    good = next((pair.source, pair.target) for pair in sample_pairs(sample_run) if not pair.flagged)
    split = [(good[0].replace(" ", "\u2028", 1), good[1]), (good[0], good[1].replace(" ", "\x85", 1))]
    assert list(CorpusScoreFilter(str(sample_model)).filter([good, *split])) == [good]


def test_a_wrong_model_is_a_configuration_error(tmp_path):
    with pytest.raises(ConfigurationError, match="corpusscore train"):
        CorpusScoreFilter(str(tmp_path))
