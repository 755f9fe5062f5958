"""Amounts of money: one that kept its number and changed its currency, and one that was converted."""

import re
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.mismatch import NO_MISMATCH, Mismatch
from corpusscore.guards.numbers import read_numerals
from corpusscore.guards.scan import DIGITS, SUBWORD_SIGN, TextScan
from corpusscore.text.words import NUMBER

# Each currency's rough worth in US dollars, and patterns for its signs and names. A sign may serve several.
_CURRENCIES = {
    "dollar": (1.0, r"\$ US\$ [ACS]\$ [UCA][SAU]D d[oó]ll?[aá]r\w{0,4} dola долл?ар\w{0,3} δολ[αά]ρ\w+ "
                    "美元 美金 元 ドル 달러 دولار دلار ډالر\\w? דולר डॉलर ดอลลาร์"),
    "euro": (1.15, "€ EUR eur(?:os?|oa|on|ot|i|ó|ů) евро євро ευρώ "
                   "欧元 歐元 ユーロ 유로 يورو یورو אירו यूरो ยูโร"),
    "pound": (1.4, r"£ GBP pounds? pfund pond pund livres? libras? lire sterlin\w? funt\w{0,3} фунт\w{0,3} "
                   "英镑 英鎊 ポンド 파운드 جنيه पाउंड ปอนด์"),
    "franc": (1.0, r"CHF francs? franken francos? franchi франк\w{0,3} 法郎"),
    "yen": (0.008, r"[¥￥] JPY yens? [ий]ен\w{0,3} 円 日元 日圓 엔"),
    "yuan": (0.14, r"[¥￥] CNY RMB yuan(?:e?s)? юан\w{1,3} 元 人民币 위안"),
    "rupee": (0.014, r"₹ INR Rs\.? rupees? rupien roupies? rupias? рупи\w{1,3} रुपय[ाे] रुपए 卢比"),
    "rouble": (0.018, r"₽ RUB ro?ubles? rubel rublos? руб(?:л\w{1,3})? 卢布"),
    "krona": (0.12, r"kr SEK NOK DKK kron(?:a|e|or|er|en) couronnes? крон\w{0,3}"),
    "koruna": (0.045, r"Kč CZK korun\w? kronen? couronnes? крон\w{0,3}"),
    "zloty": (0.26, r"zł PLN z[lł]ot\w{1,3} злот\w{1,3}"),
    "forint": (0.003, r"HUF forint\w{0,3}"),
    "hryvnia": (0.035, r"₴ UAH hryvnias? грн грив\w{2,4}"),
    "won": (0.0008, "₩ KRW 원"),
    "baht": (0.03, "฿ THB baht บาท"),
    "shekel": (0.28, r"₪ ILS shekels? schekel שקל\w{0,2}"),
    "dong": (0.00004, "₫ VND đồng"),
    "taka": (0.01, "৳ BDT taka টাকা"),
    "real": (0.25, r"\$ R\$ BRL reais"),
    # These have had too many values, or are too many currencies, for a rate.
    "lira": (None, r"₺ TL lira\w{0,3} lire livres? libras? лир\w{0,3}"),
    "peso": (None, r"[$₱] MXN pesos? песо"),
    "naira": (None, "₦ NGN naira"),
    "tenge": (None, "₸ KZT tenge тенге"),
    "shilling": (None, r"[KTU]Sh shill?ing[si]? schilling"),
    "dirham": (None, "AED dirhams? درهم"),
    "riyal": (None, "﷼ SAR riy?als? ریال ريال"),
}  # fmt: skip
# Rates have moved by about this factor over the years that corpora cover.
RATE_TOLERANCE = 1.8
# A side with more is a price list, and matching them is quadratic.
MAX_AMOUNTS = 20

# The patterns are for `_lower` text, since ignoring case makes so many alternatives several times slower.
_NAMES = {name: names.lower().replace(" ", "|") for name, (_, names) in _CURRENCIES.items()}
_ANY = "|".join(sorted({each for _, names in _CURRENCIES.values() for each in names.split()}, key=len)[::-1])
_SPACED_LETTER = "[a-zà-ɏα-ώа-я]"
_CURRENCY = rf"(?:(?<!{_SPACED_LETTER})|(?=\W))(?:{_ANY.lower()})(?:(?<=\W)|(?!{_SPACED_LETTER}))"
_SCALE = r"(?:m[ií]l\w*|bil\w*|tril\w*|thousand|lakh|crore|bn|mio|mrd|[mk]|мил\w+|млн|млрд|тыс\w*)\b\.?"
_NUMBER = re.compile(r"\d(?:[\d万萬億亿千만억]|[.,'’]\d|[ \xa0\u202f]\d{3}(?!\d))*")
_MENTION = re.compile(_CURRENCY)
_BEFORE = re.compile(rf"({_CURRENCY})\s?$")
_AFTER = re.compile(
    rf"(?:[.,][-–])?(?P<scale>\s?{_SCALE}(?:\sde|\sdi|\sd['’])?)?(?:[\s-]?(?:us[\s-])?(?P<name>{_CURRENCY}))?"
)
_LONGEST_NAME = 14
# These may part a number from its currency, as in "Rs. 5" and "5,- €".
_BETWEEN = [ord(mark) for mark in ".,-"]


class Amount(NamedTuple):
    """A number with a currency beside it."""

    text: str
    value: float
    scaled: bool  # by a word such as "million", which `value` leaves out
    currencies: frozenset[str]  # all that its sign may mean


def may_have_amounts(source: TextScan, target: TextScan) -> NDArray[np.bool_]:
    """True where each side has a number beside a word that may belong to an amount."""
    suspects = source.having(DIGITS) & target.having(DIGITS)
    for side in (source, target):
        words, numbers = side.words, np.flatnonzero(side.words.shapes == NUMBER)
        rows = np.searchsorted(words.starts, numbers, "right") - 1
        rows, at = rows[suspects[rows]], numbers[suspects[rows]]
        steps, moves = np.array([[-1], [1]]), np.ones(len(at), bool)
        for _ in range(3):
            at = np.clip(at + steps * moves, words.starts[rows], words.starts[rows + 1] - 1)
            moves = np.isin(side.packed.values[side.packed.starts[rows] + words.spans[at, 0]], _BETWEEN)
        beside = zip(np.tile(rows, 2).tolist(), *words.spans[at.ravel()].T.tolist(), strict=True)
        found = [row for row, start, end in beside if _may_be_of_an_amount(side.texts[row][start:end])]
        suspects &= side.having(SUBWORD_SIGN)
        suspects[found] = True
    return suspects


def currency_mismatch(source: str, target: str) -> Mismatch:
    """An amount that has the same number on both sides, in currencies that the other side never names."""
    if sources := _amounts(source):
        for one, other in product(sources, _amounts(target)):
            is_changed = one.value == other.value and one.currencies.isdisjoint(other.currencies)
            if is_changed and not (
                one.currencies & _mentioned(target) or other.currencies & _mentioned(source)
            ):
                return Mismatch([one.text], [other.text])
    return NO_MISMATCH


def without_converted(source: str, target: str) -> tuple[str, str]:
    """The pair without the amounts that one side gives in another currency, at a believable rate."""
    for one, other in product(_amounts(source), _amounts(target)):
        if _is_converted(one, other):
            source, target = source.replace(one.text, " ", 1), target.replace(other.text, " ", 1)
    return source, target


def _amounts(text: str) -> list[Amount]:
    amounts: list[Amount] = []
    taken, lower = 0, _lower(text)
    for number in _NUMBER.finditer(text):
        before = _BEFORE.search(lower, max(taken, number.start() - _LONGEST_NAME), number.start())
        after = _AFTER.match(lower, number.end())
        assert after
        if name := after["name"] or (before and before[1]):
            taken = after.end()
            written = text[before.start() if before else number.start() : taken]
            value = read_numerals(number[0])[0].value
            amounts.append(Amount(written, value, bool(after["scale"]), _meanings(name)))
            if len(amounts) == MAX_AMOUNTS:
                break
    return amounts


def names_a_currency(text: str) -> bool:
    return bool(_MENTION.search(_lower(text)))


def _lower(text: str) -> str:
    """The text in lower case, and as long as it was."""
    return text.replace("İ", "i").lower()


@lru_cache(maxsize=1 << 16)
def _may_be_of_an_amount(word: str) -> bool:
    """Whether it is a scale or a currency, or the US of US$. From Hebrew on, a word may be part of one."""
    return word >= "\u0590" or bool((after := _AFTER.match(f"{word.lower()}$")) and after[0])


@lru_cache(maxsize=1 << 10)
def _meanings(name: str) -> frozenset[str]:
    return frozenset(currency for currency, names in _NAMES.items() if re.fullmatch(names, name))


def _mentioned(text: str) -> set[str]:
    return {currency for name in set(_MENTION.findall(_lower(text))) for currency in _meanings(name)}


def _is_converted(one: Amount, other: Amount) -> bool:
    if one.currencies & other.currencies:
        return False
    worths = [
        [worth * amount.value for name in amount.currencies if (worth := _CURRENCIES[name][0])]
        for amount in (one, other)
    ]
    if one.scaled or other.scaled or not all(worths):
        return True
    return any(max(both) <= RATE_TOLERANCE * min(both) for both in product(*worths))
