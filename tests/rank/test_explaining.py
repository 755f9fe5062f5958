import pyarrow as pa
import pyarrow.compute as pc
import pytest

from corpusscore.rank.explaining import MAX_SENTENCES, Explainer
from corpusscore.store.folder import RunFolder


@pytest.fixture(scope="module")
def folder(sample_run):
    return RunFolder(sample_run)


@pytest.fixture(scope="module")
def explainer(folder):
    return Explainer(folder.fitted_folder)


@pytest.fixture
def said_with(folder, explainer):
    """The oddities of the run's best pair, with some of its signals changed."""

    def said(**changes):
        row = folder.rows([int(folder.column("rank").argmax()) + 1])
        for column, value in changes.items():
            row = row.set_column(row.column_names.index(column), column, pa.array([value], pa.float32()))
        return explainer.oddities(row)[0]

    return said


def test_only_the_suspect_side_of_a_signal_is_put_into_words(said_with):
    jumbled = "The words of the target do not follow each other naturally."
    assert said_with(target_grammar=-50)[0] == jumbled
    assert jumbled not in said_with(target_grammar=50) + said_with(target_grammar=None)
    assert said_with(length_ratio=-9)[0] == "The target is short for its source."
    assert said_with(length_ratio=9)[0] == "The target is long for its source."


def test_signals_that_mean_the_same_are_said_once(said_with):
    said = said_with(source_spelling=50, source_language=-50)
    assert sum("The source does not look like" in sentence for sentence in said) == 1


def test_a_row_is_explained_alike_alone_and_among_others(folder, explainer):
    rows = folder.rows(folder.worst_lines(30))
    rows = rows.filter(pc.is_valid(rows["loss"]))
    together = explainer.oddities(rows)
    assert together == [explainer.oddities(rows.slice(at, 1))[0] for at in range(len(rows))]
    assert max(map(len, together)) == MAX_SENTENCES
