import pytest

from corpusscore.guards.pairs import quote_fault
from corpusscore.reasons import Fault, reasons_of
from tests.support.guarding import SOUND, faults

DIFFERING = {
    Fault.NUMBERS: [
        ("The ticket is $45.", "Die Karte kostet 45 €.", "$45 against 45 €"),
        ("It costs 45 dollars.", "Стоит 45 рублей.", "45 dollars against 45 рублей"),
        ("A fine of £1,500", "罚款1500美元", "£1,500 against 1500美元"),
        ("Worth USD 3 million", "Vaut 3 millions d'euros", "USD 3 million against 3 millions d'euros"),
        ("Only $300", "Chỉ 300 ₫", "$300 against 300 ₫"),
        ("Only €9.50", "Sadece 9,50 TL", "€9.50 against 9,50 TL"),
        ("The ticket is $45.", "Die Karte kostet 4500 €.", "45 against 4500"),
        ("The ticket is $45.", "Die Karte kostet 41 Dollar.", "45 against 41"),
        ("Call 0800/123 4000.", "Ruf 0800/1234001 an.", "123 and 4000 against 1234001"),
    ],
    Fault.ADDRESS: [
        (
            "See shop.example.com/a",
            "Siehe shop.example.org/a",
            "shop.example.com/a against shop.example.org/a",
        ),
        ("See https://example.com/p/12.", "请看https://example.com/p/13。", None),
        ("See example.com/en/p/12", "Voir example.com/fr/p/13", None),
        ("See www.example.com/ab", "Siehe www.example.com/a", None),
        ("See example.com/a", "Siehe example.io/a", None),
        ("See example.shop now", "Voir example.store", None),
        ("See example.in/a", "Bak example.in/b", None),
        ("See https://example.com/go", "Veja https://example.com/up", None),
        ("Write to ann@example.com.", "Пишите на anna@example.com.", None),
        ("Write to ann@example.com.", "Schreiben Sie uns.", "ann@example.com"),
        ('See <a href="http://a.example/x">it</a>', 'Sieh <a href="http://b.example/x">es</a>', None),
    ],
    Fault.PLACEHOLDERS: [
        ("Delete %s?", "Löschen?", "%s"),
        ("Cannot move %s into %s", "%s kann nicht verschoben werden", "%s"),
        ("Saved as %s%s", "%sとして保存", "%s"),
        ("%d files", "%s Dateien", "%d against %s"),
        ("%s has %d files", "%d файлов у %s", "%s and %d against %d and %s"),
        ("%1$S of %2$S", "%1$S kati ya", "%2$S"),
        ("Hello $NAME", "Hallo", "$NAME"),
        ("Hello ${user}", "Hola ${usuario}", "{user} against {usuario}"),
        ("Hello %USER%", "Salut", "%USER%"),
        ("Hello { $name }", "Habari", "{ $name }"),
        ("Hello {name}", "Hallo {Name}", "{name} against {Name}"),
        ("Hello {{ user }}", "Hallo", "{{ user }}"),
        ("Hello {{user}}", "Hallo {user}", "{{user}} against {user}"),
        ("Hello __USER__", "Привет", "__USER__"),
        ("Hello <%= user.name %>", "Bonjour", "<%= user.name %>"),
        ("Move $1 to $2", "$1 verschieben", "$2"),
        ("Welcome, $1!", "ようこそ！", "$1"),
        ("Bad pointer %p in %s", "Puntero no válido en %s", None),
        ("From {} to {}", "Von {}", "{}"),
        ("%(count)d new", "%(anzahl)d neu", "%(count)d against %(anzahl)d"),
        ("Copy %1 to %2", "%1 kopieren", "%2"),
        ("Open %1", "Aç", "%1"),
        ("{n, plural, one {file} other {files}}", "Dateien", "{n}"),
    ],
    Fault.MARKUP: [
        ("Press <b>Start</b>", "Drücken Sie <b>Start", "unpaired <b>"),
        ("Press <b>Start</b>", "Drücken Sie <i>Start</i>", "<b> against <i>"),
        ("Press <b>Start</b>", "Нажмите </b>Пуск<b>", None),
        ("Press <b><i>Start</i></b>", "Pulse <b><i>Inicio</b></i>", None),
        ("Press &lt;b&gt;Start&lt;/b&gt;", "Pulse &lt;b&gt;Inicio", "unpaired <b>"),
        ("Press <key>Start</key>", "按<key>开始", "unpaired <key>"),
        ('A <x id="1"/> b <x id="2"/>', 'Un <x id="1"/> b', '<x id="2"/>'),
        ("Press [b]Start[/b]", "Pulse [b]Inicio", "unpaired [b]"),
        *(
            ("Hello", target, None)
            for target in (
                "<b>Hallo</b>",
                "Hallo<br/>",
                "Hallo<BR>",
                '<g id="1">Hallo',
                "Hallo</ph>",
                "Hallo&nbsp;",
                "Gr&#252;ezi",
                "[b]Hallo[/b]",
                "{\\an8}Hallo",
            )
        ),
    ],
}
AGREEING = [
    ("The ticket is $45.", "Die Karte kostet 45 Dollar."),
    ("The ticket is $45.", "Die Karte kostet 41 €."),
    ("The ticket is $45.", "チケットは6,700円です。"),
    ("The ticket is $45.", "El billete cuesta 45 pesos."),
    ("It is ¥500.", "是500元。"),
    ("Pay $5 or €5.", "Zahle 5 € oder 5 $."),
    ("$45 for 45 Europeans", "45 Dollar für 45 Europäer"),
    ("It cost $1.2 billion.", "Es kostete 980 Millionen Euro."),
    ("Call the 24-hour line on 0800/123 4000.", "Rufen Sie rund um die Uhr 0800/1234000 an."),
    ("Call +44 20 7946 0958, 24 hours", "Appelez le 020 79 46 09 58"),
    ("Call (555) 010-0199 around the clock.", "24時間、+1 555 0100199まで。"),
    ("See example.com/en/help", "Siehe example.com/de/hilfe"),
    ("See https://en.example.org/a", "См. https://ru.example.org/a"),
    ("See example.com/?lang=en", "Veja example.com/?lang=pt-BR"),
    ("See www.example.com", "Siehe www.example.de"),
    ("See https://example.eu/index_en.htm", "Voir https://example.eu/index_fr.htm"),
    ("See https://example.com/us/a", "请看https://example.com/cn/a"),
    ("See https://example.com", "Lásd a https://example.com-ot"),
    ("It costs $1.", "Es kostet einen Dollar."),
    ("It costs $5.", "Se maksaa viisi."),
    ("From $1 to $2", "Từ 1 đến 2 đô la"),
    ("Move $1 to $2", "$2に$1を移動"),
    ("Hello {{ user }}", "Hallo {{user}}"),
    ("See http://www.Example.com/.", "请看example.com。"),
    ("See www.example.com", "www.example.com'a bakın"),
    ("See www.example.com", "Siehe www . example . com"),
    ("Example.com sells books.", "Example verkauft Bücher."),
    ("Open main.py, e.g. now.Then go.", "Öffne z.B. haupt.py."),
    ("%s has %d files", "%2$d Dateien hat %1$s"),
    ("Open %s", "%sを開く"),
    ("Took %d ms", "Dauerte %dms"),
    ("Needs %1 now", "Şimdi %1gerekiyor"),
    ("Done: %1%", "Bitti: %%1"),
    ("Done: %d%%", "Fertig: %d %%"),
    ("{0} of {1}", "{1} 中的 {0}"),
    ("{} of {}", "{1} 中的 {0}"),
    ("{name}, dear {name}", "Liebe {name}"),
    ("One file", "%d файл"),
    ("1 reply", "Majibu {n}"),
    ("Wait %1s", "%1 saniye bekle"),
    ("Use \\emph{text}", "Verwende \\emph{Wort}"),
    ("On %m/%d/%Y", "Am %e. %B %Y"),
    ("A 5% solution", "Eine 5%ige Lösung"),
    ("Up by 5%", "%5 arttı"),
    ("Up by five percent", "%5 arttı"),
    ("Cut by 6% in all", "Um 6 %zu senken"),
    ("It is $US970", "Es sind 970 Dollar"),
    ("See a%20dog.png", "Siehe das Bild"),
    ("{n, plural, one {file} other {files}}", "{n, plural, one {Datei} other {Dateien}}"),
    ("{3:16} So it was.", "3:16 So war es."),
    ("Press <b>OK</b>", "Drücke <strong>OK</strong>"),
    ("<b>Red</b> and <i>blue</i>", "<i>青</i>と<b>赤</b>"),
    ("<b>Switch off</b> the lamp", "<b>Schalte</b> die Lampe <b>aus</b>"),
    ("One<br>two", "Eins<br />zwei"),
    ("Press <b>OK</b>", "Drücke &lt;b&gt;OK&lt;/b&gt;"),
    ("Press <Enter>", "Drücke die Eingabetaste"),
    ("Give <b>a</b> <file>", "Gib <b>eine</b> <Datei> an"),
    ("If a < b and c > d", "Wenn a kleiner als b ist"),
    ("It &apos;s &quot; fine &quot; &#91; 3 &#93;", "Es ist „ gut “ ( 3 )"),
    ("R&D; more", "Forschung; mehr"),
]


@pytest.mark.parametrize(
    ("fault", "source", "target", "seen"),
    [(fault, *row) for fault, rows in DIFFERING.items() for row in rows],
)
def test_what_one_side_lost_or_changed(fault, source, target, seen):
    assert faults(source, target) == fault
    quoted = quote_fault(fault, source, target)
    assert quoted == seen if seen else quoted


@pytest.mark.parametrize(("source", "target"), AGREEING)
def test_what_a_translator_may_change(source, target):
    assert faults(source, target) == SOUND


def test_placeholders_have_a_reason_of_their_own():
    assert reasons_of(Fault.PLACEHOLDERS) == ["placeholders"]
