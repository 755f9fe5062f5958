from pathlib import Path

import numpy as np
import pytest

from corpusscore.rank.combiner import KINDS, both_ways, mirror_of
from corpusscore.rank.network import shipped_weights
from corpusscore.rank.norms import Baseline
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.rank.verdicts import GUARD_EVIDENCE, THRESHOLD, give_verdicts, name_foreign_sides
from corpusscore.reasons import FLAGGING, REASONS, UNSCORABLE, Fault


def verdict(odds=(), fault=0, status="scored", overflow=False, abstain=False):
    log_odds = np.array([[dict(odds).get(kind, -9) for kind in KINDS]], np.float32)
    given = (
        np.array([fault], np.uint32),
        np.array([status], object),
        np.array([overflow]),
        np.array([abstain]),
    )
    return give_verdicts(log_odds, *given)


@pytest.mark.parametrize(
    ("given", "flagged", "reasons"),
    [
        ({}, False, []),
        ({"odds": {"length": 2}}, True, ["length"]),
        ({"odds": {"length": 2, "garbled": 2.5}}, True, ["garbled", "length"]),
        ({"odds": {"length": 9}, "abstain": True}, False, []),
        ({"odds": {"length": 9}, "abstain": True, "fault": Fault.MARKUP}, True, ["markup"]),
        ({"fault": Fault.NUMBERS}, True, ["numbers"]),
        ({"odds": {"misaligned": 4}, "fault": Fault.NUMBERS}, True, ["misaligned", "numbers"]),
        ({"odds": {"misaligned": 4}, "fault": Fault.SHIFTED}, True, ["shifted"]),
        ({"fault": Fault.DUPLICATE | Fault.CONTROL}, False, ["control_characters", "duplicate"]),
        ({"overflow": True}, False, ["overflow"]),
        ({"status": "nonfinite", "odds": {"length": 3}}, True, ["nonfinite"]),
        ({"status": "empty", "fault": Fault.EMPTY | Fault.SHIFTED}, True, ["empty", "shifted"]),
    ],
)
def test_flag_and_reasons(given, flagged, reasons):
    found = verdict(**given)
    assert (found.flagged[0], found.reasons[0]) == (flagged, reasons)
    assert (found.score[0] >= THRESHOLD) == flagged


def test_a_pair_without_a_loss_outranks_any_other():
    worst = verdict({"misaligned": 500}, sum(GUARD_EVIDENCE))
    assert verdict(status="nonfinite").evidence > verdict(status="too_long").evidence > worst.evidence


def test_every_flagging_fault_has_a_worth_and_every_kind_is_a_reason():
    only_in_check = Fault.NO_TOKENS | Fault.TOO_MANY_TOKENS | Fault.UNKNOWN_TOKENS | Fault.BEYOND_VOCABULARY
    assert Fault(sum(GUARD_EVIDENCE)) | UNSCORABLE | only_in_check == FLAGGING | Fault.UNJUDGED
    assert set(KINDS) <= REASONS.keys()


def test_the_combiner_treats_both_sides_alike():
    network = shipped_weights().kinds
    features = np.random.default_rng(0).normal(size=(20, len(network.inputs))).astype(np.float32)
    order, signs = mirror_of(network.inputs)
    one, other = (
        dict(zip(network.inputs, each.T, strict=True)) for each in (features, features[:, order] * signs)
    )
    np.testing.assert_allclose(both_ways(network, one), both_ways(network, other), atol=1e-4)


def test_every_signal_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "signals.md").read_text()
    names = {
        name.removeprefix("source_").removeprefix("target_").removeprefix("reverse_") for name in SIGNALS
    }
    assert [name for name in names if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize(
    ("text", "side_reads_as", "spelling", "reason"),
    [
        ("Bana ba ya kwa sekolong mo mosong mme ba boela gae maitseboa.", "zu", 8, "wrong_language"),
        ("Les enfants vont à l'école le matin et rentrent le soir.", "de", 8, "wrong_language"),
        ("Die Kimder gehxn am Morgen in die Schnle und kommen abenqs zurück.", "de", 8, "garbled"),
        ("Schule die Kinder in am gehen und Morgen zurück abends kommen die.", "nl", 0, "garbled"),
        ("eiD rdeKni nhgee ma ngrMoe ni dei ehlcuS dnu mmnkoe sdnbae kcrzüu.", "de", 8, "garbled"),
    ],
)
def test_fluent_text_in_another_language_is_not_garbled(text, side_reads_as, spelling, reason):
    log_odds = np.array([[{"garbled": 3, "wrong_language": 1}.get(kind, -9) for kind in KINDS]], np.float32)
    before = np.logaddexp.reduce(log_odds[0])
    signals, usual = {"target_spelling": np.array([spelling])}, {"target_spelling": Baseline(0, 1)}
    name_foreign_sides(log_odds, ([""], [text]), ("en", side_reads_as), signals, usual)
    assert KINDS[log_odds.argmax()] == reason and np.logaddexp.reduce(log_odds[0]) == pytest.approx(before)
