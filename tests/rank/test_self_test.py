"""The self-test plants its faults in pairs like the corpus's own."""

import corpusscore
from corpusscore.rank.damage import SENTENCE_PROBES
from corpusscore.store.folder import RunFolder
from tests.support.shifted import sound_sides


def test_in_paragraphs_it_damages_one_sentence(tmp_path, sample_model):
    sides = [[" ".join(side[at : at + 6]) for at in range(0, 240, 6)] for side in sound_sides(240)]
    corpusscore.score(*sides, out=tmp_path, model=sample_model, device="cpu", workers=1, progress=False)
    caught = RunFolder(tmp_path).manifest.self_test
    assert caught.keys() == {"misaligned", *SENTENCE_PROBES}
    assert min(caught.values()) > 0.5
