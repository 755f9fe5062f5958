import io
import json
import shutil

import pytest
import sentencepiece
import tokenizers

from corpusscore import Scorer
from corpusscore.errors import ModelError, UsageError
from corpusscore.model.loading import load_translator
from tests.support import converted
from tests.support.checkpoints import SOURCES, TARGETS
from tests.support.converted import (
    CONTROLS,
    WORDS,
    ctranslate2_losses,
    largest_difference,
    random_spec,
    save_spec,
    token_losses,
)

TEXTS = {"source": SOURCES, "target": TARGETS}


def train_pieces(path, texts, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=120,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def folder_for(path, split, **options):
    """A model whose vocabularies are the tokens of these lines, as a trainer gathers them, less one."""
    source, target = ([*CONTROLS, *sorted({token for line in side for token in line})[1:]] for side in split)
    return save_spec(random_spec(source=source, target=target, **options), path)


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """A folder of source.spm and target.spm, and each side's lines as they split them."""
    folder = tmp_path_factory.mktemp("pieces")
    return folder, [
        train_pieces(folder / f"{side}.spm", texts).encode(texts, out_type=str)
        for side, texts in TEXTS.items()
    ]


@pytest.fixture
def model(tmp_path, pieces):
    return folder_for(tmp_path / "model", pieces[1])


@pytest.mark.parametrize("names", [("source.spm", "target.spm"), ("src.spm.model", "tgt.spm.model")])
def test_a_tokenizer_for_each_side_is_found_in_the_folder(model, pieces, names):
    for side, name in zip(TEXTS, names, strict=True):
        shutil.copy(pieces[0] / f"{side}.spm", model / name)
    assert (
        largest_difference(token_losses(model, SOURCES, TARGETS), ctranslate2_losses(model, *pieces[1]))
        < 1e-4
    )
    assert load_translator(model).findings == ()


def test_the_option_names_a_folder_a_file_for_each_side_or_none(model, pieces):
    folder, split = pieces
    wanted, (sources, targets) = (
        ctranslate2_losses(model, *split),
        [list(map(" ".join, side)) for side in split],
    )
    for tokenizer, sides in [
        (folder, (SOURCES, TARGETS)),
        ([folder / "source.spm", folder / "target.spm"], (SOURCES, TARGETS)),
        (["none", folder / "target.spm"], (sources, TARGETS)),
        ("none", (sources, targets)),
        (None, (sources, targets)),
    ]:
        assert largest_difference(token_losses(model, *sides, tokenizer=tokenizer), wanted) < 1e-4


def test_one_tokenizer_of_any_name_serves_both_sides(tmp_path):
    processor = train_pieces(tmp_path / "joint.model", SOURCES + TARGETS)
    split = [processor.encode(texts, out_type=str) for texts in TEXTS.values()]
    model = folder_for(tmp_path / "model", split)
    shutil.copy(tmp_path / "joint.model", model)
    assert largest_difference(token_losses(model, SOURCES, TARGETS), ctranslate2_losses(model, *split)) < 1e-4
    shutil.copy(tmp_path / "joint.model", model / "other.model")
    with pytest.raises(UsageError, match=r"joint\.model and other\.model, and it is unclear"):
        load_translator(model)


@pytest.mark.parametrize(("symbols", "head"), [(["<2de>"], ["▁", "<2de>"]), ([], ["<2de>"])])
def test_a_tag_in_the_prefix_goes_through_a_tokenizer_that_knows_it(tmp_path, symbols, head):
    processor = train_pieces(tmp_path / "joint.model", SOURCES + TARGETS, user_defined_symbols=symbols)
    sources, targets = (processor.encode(texts, out_type=str) for texts in TEXTS.values())
    split = [head + line for line in sources], targets
    model = folder_for(tmp_path / "model", split)
    found = token_losses(model, SOURCES, TARGETS, tokenizer=tmp_path / "joint.model", source_prefix="<2de> ")
    assert largest_difference(found, ctranslate2_losses(model, *split)) < 1e-4


def test_a_tokenizer_json_is_renumbered(tmp_path):
    own = tokenizers.ByteLevelBPETokenizer()
    own.train_from_iterator(SOURCES + TARGETS, vocab_size=300, show_progress=False)
    own.save(str(tmp_path / "bpe.json"))
    split = [[own.encode(text).tokens for text in texts] for texts in TEXTS.values()]
    model = folder_for(tmp_path / "model", split)
    found = token_losses(model, SOURCES, TARGETS, tokenizer=tmp_path / "bpe.json")
    assert largest_difference(found, ctranslate2_losses(model, *split)) < 1e-4


@pytest.mark.parametrize("mark", ["{}@@", "{}￭"])
def test_split_text_is_read_as_it_stands_and_plain_text_is_refused(tmp_path, mark):
    def split(text):
        return [
            part
            for word in text.split()
            for part in ([mark.format(word[:3]), word[3:]] if word[3:] else [word])
        ]

    tokens = [list(map(split, texts)) for texts in TEXTS.values()]
    model, lines = folder_for(tmp_path / "model", tokens), [list(map(" ".join, side)) for side in tokens]
    scorer = Scorer(model, precision="fp32", progress=False)
    assert [finding.kind for finding in scorer.findings] == ["no_tokenizer"]
    with pytest.raises(UsageError, match=rf"source lines are not split .* marked with {mark[2:]}: \d+%"):
        scorer.score(SOURCES, TARGETS)
    found = scorer.score(*lines, per_token=True).token_losses
    assert largest_difference(found, ctranslate2_losses(model, *tokens)) < 1e-4
    # Once the corpus has proved to be split, or the user has said so, any line is only noise.
    for patient in (scorer, Scorer(model, tokenizer="none", progress=False)):
        assert set(patient.score(SOURCES, TARGETS).status) == {"scored"}


def test_split_text_is_not_split_again(model, pieces):
    with pytest.raises(UsageError, match=r"already split into tokens, with ▁.* --tokenizer none"):
        token_losses(model, *(list(map(" ".join, side)) for side in pieces[1]), tokenizer=pieces[0])


def test_a_no_break_space_splits_tokens_unless_the_vocabulary_has_one(tmp_path):
    def tokens(name, *more):
        folder = save_spec(random_spec(target=[*CONTROLS, *WORDS, *more]), tmp_path / name)
        tokenizer = load_translator(folder).tokenizer
        line = " w1\xa0w2  w3 never"
        pieces = tokenizer.target_pieces(tokenizer.encode(["w1"], [line]).target.values[1:])
        return list(zip(pieces, tokenizer.token_ends([line]).values, strict=True))

    rest = [("w3", 10), ("<unk>", 16), ("</s>", 16)]
    assert tokens("fairseq") == [("w1", 3), ("w2", 6), *rest]
    assert tokens("OpenNMT", "w1\xa0w2") == [("w1\xa0w2", 6), *rest]


def test_a_source_without_an_end_token_is_empty_only_without_a_token(tmp_path):
    scorer = Scorer(save_spec(random_spec(), tmp_path / "model"), progress=False)
    table = scorer.score(["w1", " ", "w1 w2"], ["w1", "w1", "w1"])
    assert table.status.tolist() == ["scored", "empty", "scored"]
    assert table.source_tokens[[0, 2]].tolist() == [2, 3]


def test_a_tokenizer_that_is_not_the_models_is_refused_or_doubted(tmp_path, model, pieces):
    with pytest.raises(ModelError, match=r"source vocabulary share only \d+% of their tokens"):
        load_translator(model, tokenizer=(str(pieces[0] / "target.spm"), str(pieces[0] / "source.spm")))
    train_pieces(tmp_path / "near.model", SOURCES[1:3] * 3 + SOURCES)
    findings = load_translator(model, tokenizer=(str(tmp_path / "near.model"), "none")).findings
    assert [(finding.kind, finding.side) for finding in findings] == [("tokenizer_mismatch", "source")]


def test_the_tokenizers_hash_covers_the_named_file(model, pieces):
    own, named = (load_translator(model, tokenizer=(name,)) for name in ("none", str(pieces[0])))
    assert own.model_hash == named.model_hash
    assert own.tokenizer_hash != named.tokenizer_hash


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("codes", "#version: 0.2\ni n\n", "neither a SentencePiece model .* --tokenizer none"),
        ("vocab.json", '{"a": 1}', "not a tokenizer.json"),
        ("missing.model", None, "no tokenizer file or folder"),
    ],
)
def test_a_file_that_is_no_tokenizer_is_named(tmp_path, model, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises((ModelError, UsageError), match=message):
        load_translator(model, tokenizer=(str(tmp_path / name),))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no shared_vocabulary.json or target_vocabulary.json"),
        ('["<s>", "w', r"Cannot read .*target_vocabulary\.json"),
        ('{"a": 1}', "not a list of tokens"),
        (json.dumps(CONTROLS), "it has 4 tokens, and the target has 45 embeddings"),
        (json.dumps(["<unk>", "</s>", *map(str, range(43))]), "target vocabulary lacks the token <s>"),
    ],
)
def test_a_damaged_vocabulary_is_named(tmp_path, content, message):
    path = save_spec(random_spec(), tmp_path / "model") / "target_vocabulary.json"
    path.write_text(content) if content else path.unlink()
    with pytest.raises(ModelError, match=message):
        load_translator(path.parent)


def test_an_unknown_token_that_the_vocabulary_file_leaves_out_is_the_last(tmp_path):
    tokens = ["<blank>", "<s>", "</s>", *WORDS]
    spec = random_spec(
        source=[*tokens, "<unk>"], target=[*tokens, "<unk>"], config={"layer_norm_epsilon": 1e-5}
    )
    folder = save_spec(spec, tmp_path / "model")
    (folder / "shared_vocabulary.json").write_text(json.dumps(tokens))
    sides = converted.SOURCES, converted.TARGETS
    assert largest_difference(token_losses(folder, *sides), ctranslate2_losses(folder, *sides)) < 1e-4
