"""How languages say "translate", by which a prompt or a model's remark gives itself away."""

# In lower case, and found anywhere within a word.
_STEMS = """
    translat tradu tradz übersetz uebersetz vertaal vertal översätt översatt oversæt oversat oversett omsetj
    þýðing käänn kääntä tõlg tõlk tulko vertimas vertimą išvers tłumacz překl přelož preklad prelož
    prevod prijevod preved fordít çevir tercüme tərcümə tarjima terjemah përkth itzulpen cyfieith aistri
    tafsir isalin pagsasalin fassara turjum перевод переведи перевёл перевел перевести
    переклад перекласти превод превед пераклад аудар орчуул μετάφρα μεταφρ թարգման თარგმ
    ترجم תרגו תרגם अनुवाद অনুবাদ અનુવાદ ਅਨੁਵਾਦ மொழிபெயர் అనువాద ಅನುವಾದ വിവർത്ത පරිවර්ත ဘာသာပြန် បកប្រែ
    翻译 翻譯 译文 譯文 译成 译为 譯成 翻訳 訳し 訳文 번역
"""
TRANSLATION_STEMS = (*_STEMS.split(), "bản dịch", "dịch sang")
_ASCII_STEMS = tuple(filter(str.isascii, TRANSLATION_STEMS))


def speaks_of_translating(text: str) -> bool:
    return any(map(text.lower().__contains__, _ASCII_STEMS if text.isascii() else TRANSLATION_STEMS))
