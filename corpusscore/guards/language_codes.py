"""From a language tag as users write it to the language identifier's label."""

import re

# ISO 639-2 and 639-3 codes, FLORES's among them, and retired two-letter codes.
_ALIASES = """
af:afr am:amh ar:ara,arb as:asm az:aze,azj ba:bak be:bel bg:bul bn:ben br:bre bs:bos ca:cat cs:ces,cze
cy:cym,wel da:dan de:deu,ger dz:dzo el:ell,gre en:eng eo:epo es:spa et:est,ekk eu:eus,baq fa:fas,per,pes,prs
fi:fin fo:fao fr:fra,fre fy:fry ga:gle gd:gla gl:glg gu:guj ha:hau he:heb,iw hi:hin hr:hrv ht:hat hu:hun
hy:hye,arm id:ind,in ig:ibo is:isl,ice it:ita ja:jpn,jp jv:jav ka:kat,geo kk:kaz km:khm kn:kan ko:kor
ku:kur,kmr ky:kir la:lat lb:ltz lg:lug ln:lin lo:lao lt:lit lv:lav,lvs mg:mlg,plt mk:mkd,mac ml:mal
mn:mon,khk mr:mar ms:msa,may,zsm mt:mlt my:mya,bur ne:nep,npi nl:nld,dut nn:nno no:nor,nob,nb oc:oci
om:orm,gaz or:ori,ory pa:pan pl:pol ps:pus,pbt pt:por qu:que,quy ro:ron,rum ru:rus rw:kin sa:san si:sin
sk:slk,slo sl:slv sn:sna so:som sq:sqi,alb,als sr:srp st:sot sv:swe sw:swa,swh ta:tam te:tel tg:tgk th:tha
tk:tuk tl:tgl,fil tr:tur tt:tat ug:uig uk:ukr ur:urd uz:uzb,uzn vi:vie xh:xho yo:yor zh:zho,chi,cmn zu:zul
"""
_LABEL_OF_ALIAS = {
    alias: entry.partition(":")[0]
    for entry in _ALIASES.split()
    for alias in entry.partition(":")[2].split(",")
}

# One sentence is too little to tell these apart, so each group counts as one language.
_CLOSE = (
    "ar ary arz",
    "hr bs sr",
    "id ms",
    "no nn da",
    "zh wuu yue",
    "es gl ext an",
    "en pcm",
    "el grc",
    "he hbo",
    "fr gcf gcr",
    "zu xh",
    "st nso",
    "lv ltg",
)
_HEAD_OF_GROUP = {label: group.split()[0] for group in _CLOSE for label in group.split()}


def language_group(tag: str) -> str:
    """`pt-BR`, `por_Latn` and `PT` all give `pt`."""
    primary = re.split("[-_]", tag.lower())[0]
    label = _LABEL_OF_ALIAS.get(primary, primary)
    return _HEAD_OF_GROUP.get(label, label)
