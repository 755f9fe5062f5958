"""A program written against a release keeps working, so lines are added to the list and never taken out."""

from pathlib import Path

from tests.support.surface import surface

PROMISED = Path(__file__).with_name("public_surface.txt").read_text().splitlines()


def test_nothing_that_was_released_has_gone_or_changed():
    assert sorted(set(PROMISED) - set(surface())) == []


def test_nothing_becomes_public_by_accident():
    assert sorted(set(surface()) - set(PROMISED)) == []
