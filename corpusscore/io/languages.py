"""Language tags: recognising them, comparing them, and finding them in file names."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from corpusscore.io.files import without_compression_suffix
from corpusscore.io.options import InputOptions

# Only these count as languages. A registry of tags would take in txt, src, tgt, raw and dev as well.
# The ISO 639-1 code, then the three-letter codes, then names in English and as the speakers write them.
_TABLE = """
aa aar afar; ab abk abkhaz; af afr afrikaans; ak aka akan; am amh amharic; an arg aragonese;
ar ara arb arabic العربية; as asm assamese; av ava avar; ay aym ayr aymara; az aze azj azerbaijani;
ba bak bashkir; be bel belarusian; bg bul bulgarian български; bi bis bislama; bm bam bambara;
bn ben bengali bangla; bo bod tib tibetan; br bre breton; bs bos bosnian; ca cat catalan català;
ce che chechen; co cos corsican; cs ces cze czech čeština; cv chv chuvash; cy cym wel welsh cymraeg;
da dan danish dansk; de deu ger german deutsch allemand alemán; dv div dhivehi; dz dzo dzongkha; ee ewe;
el ell gre greek ελληνικά; en eng english englisch anglais inglés inglese; eo epo esperanto;
es spa spanish español spanisch espagnol; et est ekk estonian eesti; eu eus baq basque euskara;
fa fas per pes persian farsi فارسی; ff ful fuv fula; fi fin finnish suomi; fj fij fijian; fo fao faroese;
fr fra fre french français französisch francés; fy fry frisian; ga gle irish gaeilge; gd gla gaelic;
gl glg galician galego; gn grn guarani; gu guj gujarati; gv glv manx; ha hau hausa; he heb iw hebrew עברית;
hi hin hindi हिन्दी; hr hrv croatian hrvatski; ht hat haitian; hu hun hungarian magyar; hy hye arm armenian;
ia ina interlingua; id ind indonesian; ig ibo igbo; io ido; is isl ice icelandic íslenska;
it ita italian italiano italienisch; iu iku inuktitut; ja jpn jp japanese 日本語; jv jav javanese;
ka kat geo georgian; kg kon kongo; ki kik kikuyu; kk kaz kazakh; kl kal greenlandic; km khm khmer;
kn kan kannada; ko kor korean 한국어; kr kau knc kanuri; ks kas kashmiri; ku kur kmr kurdish; kv kom komi;
kw cor cornish; ky kir kyrgyz; la lat latin; lb ltz luxembourgish; lg lug luganda ganda; li lim limburgish;
ln lin lingala; lo lao; lt lit lithuanian lietuvių; lv lav lvs latvian latviešu; mg mlg plt malagasy;
mi mri mao maori; mk mkd mac macedonian; ml mal malayalam; mn mon khk mongolian; mr mar marathi;
ms msa may zsm malay; mt mlt maltese; my mya bur burmese; nb nob bokmål; nd nde; ne nep npi nepali;
nl nld dut dutch nederlands; nn nno nynorsk; no nor norwegian norsk; nr nbl; nv nav navajo;
ny nya chichewa nyanja; oc oci occitan; om orm gaz oromo; or ori ory odia oriya; os oss ossetian;
pa pan punjabi; pl pol polish polski; ps pus pbt pashto پښتو; pt por pob portuguese português;
qu que quy quechua; rm roh romansh; rn run kirundi; ro ron rum romanian română; ru rus russian русский;
rw kin kinyarwanda; sa san sanskrit; sc srd sardinian; sd snd sindhi; se sme; sg sag sango; sh hbs;
si sin sinhala; sk slk slo slovak slovenčina; sl slv slovenian slovene slovenščina; sm smo samoan;
sn sna shona; so som somali; sq sqi alb als albanian shqip; sr srp serbian srpski српски; ss ssw swati;
st sot sesotho; su sun sundanese; sv swe swedish svenska; sw swa swh swahili kiswahili; ta tam tamil;
te tel telugu; tg tgk tajik; th tha thai ไทย; ti tir tigrinya; tk tuk turkmen; tl tgl tagalog;
tn tsn tswana setswana; to ton tongan; tr tur turkish türkçe; ts tso tsonga; tt tat tatar; tw twi;
ty tah tahitian; ug uig uyghur; uk ukr ukrainian українська; ur urd urdu اردو; uz uzb uzn uzbek;
ve ven venda; vi vie vietnamese; wa wln walloon; wo wol wolof; xh xho xhosa isixhosa; yi yid ydd yiddish;
yo yor yoruba; zh zho chi cmn zhs zht chinese mandarin 中文; zu zul zulu isizulu;
ace acehnese; acm; acq; aeb; ajp; apc; ars; ary; arz; ast asturian; awa awadhi; azb; ban balinese;
bbj ghomala; bem bemba; bho bhojpuri;
bjn banjar; ceb cebuano; chr cherokee; ckb sorani; crh; dik dinka; dsb; dyu dyula; fil filipino; fon;
fur friulian; gsw; haw hawaiian; hmn hmong; hne; hsb; ilo ilocano; kab kabyle; kac jingpho; kam kamba; kbp;
kea; kmb kimbundu; kok konkani; lij ligurian; liv livonian; lmo lombard; ltg latgalian; lua; luo; lus mizo;
mag magahi; mai maithili; mni manipuri; mos mossi; nds; nso sepedi; nus nuer; pag pangasinan; pap papiamento;
pcm; prs dari; sah yakut; sat santali; scn sicilian; shn shan; szl silesian; taq; tpi; tum tumbuka; tzm;
umb umbundu; vec venetian; war waray; yue cantonese
"""

# From any code or name, in lower case, to the language's shortest code.
_LANGUAGES = {word: entry.split()[0] for entry in _TABLE.split(";") for word in entry.split()}

# Where the first word of more than three letters in the table is not the name that people use.
_ENGLISH_NAMES = {
    "ee": "Ewe", "fon": "Fon", "gd": "Scottish Gaelic", "ht": "Haitian Creole", "lo": "Lao", "luo": "Luo",
    "nb": "Norwegian Bokmål", "nn": "Norwegian Nynorsk", "tw": "Twi", "pt-br": "Brazilian Portuguese",
    "zh-hans": "Simplified Chinese", "zh-hant": "Traditional Chinese",
}  # fmt: skip

# From the names in Latin letters, in lower case, to their tags.
LATIN_NAMES = {
    **{name: code for name, code in _LANGUAGES.items() if len(name) > 3 and max(name) <= "ž"},
    **{name.lower(): tag[:3] + tag[3:].title().replace("Br", "BR") for tag, name in _ENGLISH_NAMES.items()},
}

# Codes that are also everyday words, so that a row of two of them may well be a translation: "it", "es".
WORDLIKE = frozenset(
    """
    am an as be ce co da de el es et eu fi ga ha he hi ia id io is it ja ka ki ko ku la li lo mi my na ne ni
    no ny or os pa sa se si so su ta te ti to ty ve vi wa wo yo zu ace arm ben cat che chi cor dan est ewe
    fin fur hat hin ice kan kat kin kom lat lit mag mai mal mar may mon nor pan pap per pol por pus que rum
    run sag sah san sat sin som sot spa sun tam tat tel ton tum ven war wel
    ab af av ba bo fa mr ms om ur aka als ara ars ban bel bis bod bur ces dik fra fry ger hun ind kon kor kur
    lav oss tir tur vie
    """.split()  # noqa: SIM905
)

_SCRIPTS = frozenset(
    """
    arab armn beng cyrl deva ethi geor grek gujr guru hang hans hant hebr jpan khmr knda kore laoo latn mlym
    mtei mymr olck orya sinh taml telu tfng thai tibt adlm bali bugi cans cher java mong nkoo syrc thaa vaii
    """.split()  # noqa: SIM905
)

# OPUS's own codes.
_VARIETIES = {"pob": ("pt", "br"), "zhs": ("zh", "hans"), "zht": ("zh", "hant")}
_SCRIPT_OF_LOCALE = {"zh-cn": "hans", "zh-sg": "hans", "zh-tw": "hant", "zh-hk": "hant", "zh-mo": "hant"}

# In lower case a region may as well be a language, so a file's name is trusted only with these.
_REGIONS = """
ar ae eg ma sa; bn bd in; ca es; cs cz; da dk; de at ch; el gr; en au ca gb ie in nz uk us za; et ee;
es 419 ar cl co la mx us; fa af ir; fr be ca ch; he il; hi in; ja jp; ko kr; ms my; nb no; nl be; nn no;
pt br; sl si; sr rs; sv fi se; sw ke tz; ta in lk; uk ua; ur pk; vi vn; zh cn hk mo sg tw
"""
_LOCALES = {(entry.split()[0], region) for entry in _REGIONS.split(";") for region in entry.split()[1:]}
# Nobody means Portuguese to Breton, or Chinese to Twi. fr-ca may well be French to Catalan.
_NEVER_PAIRS = ("pt-br", "zh-tw", "zh-sg")
_NO_LANGUAGES = ("src", "tgt", "trg", "ref", "raw", "txt")

LanguagePair = tuple[str | None, str | None]

_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
# POSIX's form, such as sr_RS.UTF-8@latin.
_LOCALE = re.compile(r"(?=.*(?:@|\.(?i:utf|iso)))([a-z]{2,3})(?:_([A-Z]{2}))?(?:\.[\w-]+)?(?:@(\w+))?")
_MODIFIERS = {
    **{script.title(): script for script in _SCRIPTS},
    **{
        "latin": "latn",
        "ijekavianlatin": "latn",
        "iqtelif": "latn",
        "cyrillic": "cyrl",
        "devanagari": "deva",
    },
}
_NAME = re.compile(r"([^\s(]+)\s*(?:\(([^()]*)\))?")
_SIDE = re.compile(r"([a-z]{2,3})(?:[-_][A-Za-z][a-z]{3})?(?:[-_](?:[A-Z]{2}|([a-z]{2}|\d{3})))?")
# The most characters in two tags and what parts them.
_PAIR_CHARACTERS = 25


def language_tag(text: str) -> str | None:
    """The tag for a known language's tag or name ("EN-gb", "eng_Latn", "German"), else None."""
    if locale := _LOCALE.fullmatch(text):
        script = _MODIFIERS.get(locale[3] or "")
        return language_tag(
            "-".join(filter(None, (locale[1], script, locale[2])))
            if script
            else text[: locale.end(2 if locale[2] else 1)]
        )
    if tag := _TAG.fullmatch(text):
        code, script = tag[1].lower(), (tag[2] or "").lower()
        # Any code counts before a script, as in FLORES's min_Latn.
        has_script = script and len(code) == 3 and code not in _NO_LANGUAGES
        if (code in _LANGUAGES or has_script) and (not script or script in _SCRIPTS):
            return tidy(text)
    elif (name := _NAME.fullmatch(text)) and (code := _LANGUAGES.get(name[1].lower())):
        region = name[2] or ""
        return f"{code}-{region}" if re.fullmatch("[A-Z]{2}", region) else code
    return None


def tidy(tag: str) -> str:
    """A tag in its usual letter case: en-GB, zh-Hant."""
    first, *rest = re.split(r"(?=[-_])", tag.strip().lower())
    return first + "".join({3: part.upper(), 5: part.title()}.get(len(part), part) for part in rest)


def subtags(tag: str) -> tuple[str, ...]:
    first, *rest = re.split(r"[-_]", tag.strip().lower())
    return (*_VARIETIES.get(first, [_LANGUAGES.get(first, first)]), *rest)


def primary(tag: str) -> str:
    """The language alone, by its shortest code: "de" for de-AT, deu_Latn and German."""
    return subtags(tag)[0]


def english_name(tag: str) -> str | None:
    """What a language is called in English, if that is known: "German" for de-AT and deu_Latn."""
    code = primary(tag)
    for key in (*("-".join(subtags(each)) for each in broadened(tag)), code):
        if key in _ENGLISH_NAMES:
            return _ENGLISH_NAMES[key]
    return next((word.title() for word, own in _LANGUAGES.items() if own == code and len(word) > 3), None)


def distance(wanted: str, tag: str) -> int | None:
    """The distance from the wanted tag: 0 if equal, 1 for fr-CA against fr, 2 for the reverse, or None."""
    want, have = subtags(wanted), subtags(tag)
    if want == have:
        return 0
    if have[: len(want)] == want:
        return 1
    return 2 if want[: len(have)] == have else None


def best_matches(wanted: str, tags: Iterable[tuple[int, str]]) -> list[int]:
    """Of numbered tags, the numbers of those that match best."""
    matches = [(gap, index) for index, tag in tags if (gap := distance(wanted, tag)) is not None]
    return [index for gap, index in matches if gap == min(matches)[0]]


def broadened(tag: str) -> list[str]:
    """The tag and then ever wider ones, down to its script if it has or implies one: zh-TW, zh-Hant."""
    language, *rest = subtags(tag)
    script = next((part for part in rest if part in _SCRIPTS), _SCRIPT_OF_LOCALE.get("-".join(subtags(tag))))
    return [tag, f"{language}-{script}" if script else language]


def settle(found: LanguagePair, options: InputOptions) -> LanguagePair:
    """The options, filled in from what was found. One that names the other side's language turns the pair."""
    given = (options.source_lang, options.target_lang)
    for tag, same, other in zip(given, found, reversed(found), strict=True):
        if tag and other and primary(tag) == primary(other) and not (same and primary(same) == primary(tag)):
            found = (found[1], found[0])
            break
    return given[0] or found[0], given[1] or found[1]


def pair_in_name(name: str) -> LanguagePair:
    """The languages of a file named like corpus.en-de.tsv."""
    for part in reversed(PurePath(name).name.split(".")):
        # The longest ending first, or en-pt_br would be pt to br.
        for start in range(max(len(part) - _PAIR_CHARACTERS, 0), len(part)):
            if (start == 0 or not part[start - 1].isalnum()) and (pair := _pair_in(part[start:])):
                return pair
    return None, None


def _pair_in(text: str) -> tuple[str, str] | None:
    """The two tags that make up the whole text."""
    if text in _NEVER_PAIRS or tuple(text.split("_")) in _LOCALES:
        return None
    # A hyphen parts the languages before an underscore does.
    for mark in sorted(re.finditer(r"[-_2]", text), key=lambda mark: mark[0] == "_"):
        source, target = text[: mark.start()], text[mark.end() :]
        if _is_side(source) and _is_side(
            target, any_region=mark[0] == "-" and bool(re.fullmatch("[a-z]+_[a-z]+", target))
        ):
            tags = _spelt_in_name(source), _spelt_in_name(target)
            if tags[0] and tags[1] and subtags(source) != subtags(target):
                return tags[0], tags[1]
    return None


def _is_side(text: str, *, any_region: bool = False) -> bool:
    side = _SIDE.fullmatch(text)
    return bool(side and (not side[2] or side[2] == side[1] or side.groups() in _LOCALES or any_region))


def _spelt_in_name(text: str) -> str | None:
    """The tag for part of a file's name, in which pt_br stands for pt-BR."""
    tag = language_tag(text)
    return tag and (tag.replace("_", "-") if text.islower() else tag)


def language_suffix(name: str) -> str | None:
    """The language of a file named like train.en or train.de.gz."""
    suffix = PurePath(without_compression_suffix(name)).suffix[1:]
    return None if pair_in_name(suffix)[0] else _spelt_in_name(suffix)


def language_of_catalogue(path: PurePath) -> str | None:
    """The language of a file at a path like de.po, nautilus.de.po or de/LC_MESSAGES/django.po."""
    stem = PurePath(without_compression_suffix(path.name)).stem
    folder = path.parent.parent.name if path.parent.name == "LC_MESSAGES" else ""
    return language_tag(folder) or _spelt_in_name(stem.rpartition(".")[2])


def languages_of_sides(source_name: str, target_name: str) -> LanguagePair:
    """The languages in the last part in which two paths differ: train.en.txt, train_de.txt or de/train."""
    parts = [
        re.split(r"[./\\]", without_compression_suffix(name))[::-1] for name in (source_name, target_name)
    ]
    for source, target in zip(*parts, strict=False):
        if source == target:
            continue
        found = _tag_at_an_end(source), _tag_at_an_end(target)
        # One code alone may be chance, as in train.src and train.mt. English is the exception.
        if (all(found) and found[0] != found[1]) or [primary(tag) for tag in found if tag] == ["en"]:
            return found
        break
    return None, None


def _tag_at_an_end(part: str) -> str | None:
    words = re.split(r"(?<=[-_])", part)
    if pair_in_name(part)[0]:  # "en-de" is no English of Germany
        return None
    endings = ["".join(words[start:]) for start in range(len(words))]
    return next(filter(None, map(_spelt_in_name, [*endings, words[0].rstrip("-_")])), None)
