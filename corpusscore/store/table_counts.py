"""The parts of a manifest that are counted from the ranked table."""

from dataclasses import replace

from corpusscore.store.comparison import compare
from corpusscore.store.folder import RunFolder
from corpusscore.store.groups import count_groups
from corpusscore.store.manifest import Manifest


def with_tallies(folder: RunFolder) -> Manifest:
    """The folder's manifest with the flagged pairs by group, corpus and language pair, and the noise left."""
    corpora, language_pairs = compare(folder)
    return replace(
        folder.manifest,
        groups=count_groups(folder, folder.manifest.signature["settings"]["group_by"]),
        noise_left=folder.estimate_noise_left(),
        corpora=corpora,
        language_pairs=language_pairs,
    )
