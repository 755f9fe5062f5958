"""The phrases by which a chat model gives itself away."""

from collections import defaultdict
from functools import cache

import numpy as np
from ahocorasick_rs import AhoCorasick, BytesAhoCorasick, Implementation
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.io.languages import LATIN_NAMES
from corpusscore.text.characters import LETTER, characters, marks, pack
from corpusscore.text.ragged import Ragged
from corpusscore.text.translation_words import TRANSLATION_STEMS

LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl", "ru", "zh", "ja", "ko")
_NAMES = [name for name in LATIN_NAMES if name.isalpha() and len(name) > 5]
# This much evidence is a sign of a model. A line break that the partner lacks gives a phrase half of it.
SIGN = 3.0
# Each kind of phrase with its evidence, in rough log odds: beside a translation, and in the place of one.
# A _ is the edge of a word, or a space.
_KINDS = (
    (3.0, 2.0, " ".join(stem.replace(" ", "_") for stem in TRANSLATION_STEMS)),
    (3.0, 3.0, """_as_an_ai_ _language_model_ _als_ki_ _sprachmodell_ _qu'ia_ _modèle_de_lang _como_ia_
        _modello_linguistico_ _taalmodel_ _языковая_модель_ _как_ии_
        语言模型 作为一个ai 言語モデル 언어_모델"""),
    (3.0, 0.0, """_hope_this_help _hope_that_help _let_me_know_if_ _anything_else_ _feel_free_to_ask_
        _das_hilft_ _weitere_hilfe_ _sonst_noch_ _cela_vous_aide _te_ayude_ _это_поможет_
        (note: (anmerkung: (hinweis: (remarque (nota: (примечание: （注：
        希望这 希望对 お役に立 도움이_되"""),
    (2.0, 0.0, """_sure_ _certainly_ _of_course_ _absolutely_ _okay_ _no_problem_ _happy_to_ _glad_to_
        _natürlich_ _gerne_ _gern_ _klar_ _sicher_ _selbstverständlich_ _bien_sûr_ _avec_plaisir_ _claro_
        _certo_ _por_supuesto_ _natuurlijk_ _zeker_ _конечно_ 当然 好的 没问题 もちろん 承知 물론"""),
    (1.5, 0.0, """_here_is_ _here's_ _here_are_ _here_you_ _here_it_ _below_is_ _as_requested_ _as_follows_
        _answer: _output: _result: _version: _hier_ist_ _bitte_sehr_ _lautet_ _voici_ _voilà_ _ecco_
        _aquí_está_ _aquí_tien _aqui_está_ _hier_is_ _вот_ 以下是 下面是 如下 以下は 다음은 """
        + " ".join(f"_{name}: _in_{name}_ _auf_{name}_" for name in _NAMES)),
    (2.0, 0.0, """_note_ _i_hope_ _let_me_know_ _would_you_like_ _if_you_need_ _literal _alternatively_
        _explanation_ _context_ _formal_ _informal_ _idiomatic _the_original_ _sentence_ _phrase_ _wording_
        _keep_in_mind_ _hinweis_ _anmerkung_ _ich_hoffe_ _wörtlich _kontext_ _formell _satz_ _remarque_
        _j'espère_ _n'hésite _littéral _contexte_ _nota_ _espero_que_ _avísame_ _contexto_ _spero_ _letteral
        _opmerking_ _ik_hoop_ _примечание_ _надеюсь_ _дайте_знать_ _дословн _контекст 注： 注意： 备注
        请告诉我 请随时 直译 语境 補足 참고:"""),
    (0.5, 1.5, """_sorry_ _apolog _unfortunately_ _leid_ _leider_ _entschuldig _désolé _lo_siento_ _desculp
        _dispiace_ _het_spijt_ _извини _к_сожалению_ 抱歉 对不起 申し訳 죄송"""),
    (0.5, 2.0, """_i_cannot_ _i_can't_ _i_won't_ _i'm_unable_ _i_am_unable_ _i'm_not_able_ _i_am_not_able_
        _decline_ _ich_kann_ _kann_ich_ _je_ne_peux_ _no_puedo_ _não_posso_ _non_posso_ _ik_kan_ _kan_ik_
        _не_могу_ 我无法 我不能 できません できかね 수_없습니다"""),
    (0.5, 1.5, """_request_ _this_text_ _content_ _assist_ _help_with_ _guidelines_ _anfrage_ _diesen_text_
        _dabei_ _demande_ _ce_texte_ _solicitud_ _este_texto_ _con_eso_ _richiesta_ _verzoek_ _запрос
        _этот_текст_ _с_этим_ 请求 リクエスト 요청"""),
)  # fmt: skip
_PHRASES = [(kind, phrase) for kind, (*_, phrases) in enumerate(_KINDS) for phrase in phrases.split()]


def phrase_kinds(text: str) -> set[int]:
    """The kinds of phrase that a text has."""
    text, kinds = text.lower().replace("’", "'"), set()
    for index, start, end in _matcher().find_matches_as_indexes(text, overlapping=True):
        kind, phrase = _PHRASES[index]
        edges = text[start - 1 : start] * (phrase[0] == "_"), text[end : end + 1] * (phrase[-1] == "_")
        if not any(map(str.isalpha, edges)):
            kinds.add(kind)
    return kinds


def phrase_evidence(text: str, partner: str) -> tuple[float, float]:
    """The evidence in the phrases of a remark, and of a refusal. The partner's kinds were only translated."""
    if not (kinds := phrase_kinds(text)):
        return 0.0, 0.0
    return evidence_of(kinds - phrase_kinds(partner), "\n" in text and "\n" not in partner)


def evidence_of(kinds: set[int], has_line_break: bool) -> tuple[float, float]:
    remark, refusal = sum(_KINDS[kind][0] for kind in kinds), sum(_KINDS[kind][1] for kind in kinds)
    return remark + SIGN / 2 * has_line_break, refusal


def kinds_by_row(texts: Ragged) -> dict[int, set[int]]:
    """The `phrase_kinds` of each text that has any, and a few too many, by one search through all."""
    byte_of, matcher = _batch_matcher()
    found = matcher.find_matches_as_indexes(_joined(texts, byte_of).tobytes(), overlapping=True)
    rows = np.searchsorted(texts.ended_starts, [start for _, start, _ in found], "right") - 1
    kinds = defaultdict(set)
    for row, (index, _, _) in zip(rows.tolist(), found, strict=True):
        kinds[row].add(_PHRASES[index][0])
    return kinds


@compiled()
def _joined(texts: Ragged, byte_of: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The texts in those bytes, each between two zeros."""
    joined = np.zeros(len(texts.values) + len(texts.starts), np.uint8)
    for text in range(len(texts.starts) - 1):
        codes = texts.values[texts.starts[text] : texts.starts[text + 1]]
        own = joined[texts.starts[text] + text + 1 :]
        for at in range(len(codes)):
            own[at] = byte_of[codes[at]]
    return joined


@cache
def _batch_matcher() -> tuple[NDArray[np.uint8], BytesAhoCorasick]:
    """A byte for each code point, which is 0 for all but letters, and the phrases in those bytes."""
    classes, folded = characters()
    byte_of = ((folded % 255 + 1) * (classes & LETTER != 0)).astype(np.uint8)
    byte_of[marks()] = 0
    phrases = [byte_of[pack([phrase]).values].tobytes() for _, phrase in _PHRASES]
    return byte_of, BytesAhoCorasick(phrases, implementation=Implementation.DFA)


@cache
def _matcher() -> AhoCorasick:
    phrases = (phrase.strip("_").replace("_", " ") for _, phrase in _PHRASES)
    return AhoCorasick(phrases, implementation=Implementation.DFA)
