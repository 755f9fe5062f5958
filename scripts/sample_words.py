"""The vocabulary of the sample corpus. Entries are separated by semicolons, and their forms by commas."""

from typing import NamedTuple


class Noun(NamedTuple):
    english: str
    english_plural: str
    german: str
    german_plural: str
    gender: str


class Verb(NamedTuple):
    english: str
    english_past: str
    german: str  # a bar follows a separable prefix
    german_third_person: str
    participle: str
    objects: str  # keys of NOUNS


def entries(text: str) -> list[tuple[str, ...]]:
    return [tuple(form.strip() for form in " ".join(entry.split()).split(",")) for entry in text.split(";")]


def nouns(text: str) -> list[Noun]:
    """A plural that starts with a hyphen is an ending."""
    return [
        Noun(english, plural.replace("-", english), german, german_plural.replace("-", german), gender)
        for english, plural, german, german_plural, gender in entries(text)
    ]


NOUNS = {
    "person": nouns("""baker,-s,Bäcker,-,m; teacher,-s,Lehrerin,-nen,f; doctor,-s,Ärztin,-nen,f;
        gardener,-s,Gärtner,-,m; waiter,-s,Kellner,-,m; singer,-s,Sängerin,-nen,f; child,-ren,Kind,-er,n;
        girl,-s,Mädchen,-,n; man,men,Mann,Männer,m; woman,women,Frau,-en,f; cook,-s,Koch,Köche,m;
        driver,-s,Fahrer,-,m; engineer,-s,Ingenieurin,-nen,f; painter,-s,Maler,-,m; guest,-s,Gast,Gäste,m;
        lawyer,-s,Anwältin,-nen,f; fisherman,fishermen,Fischer,-,m; mayor,-s,Bürgermeister,-,m;
        nurse,-s,Pflegerin,-nen,f; pupil,-s,Schüler,-,m; actress,-es,Schauspielerin,-nen,f;
        mechanic,-s,Mechaniker,-,m; neighbour,-s,Nachbarin,-nen,f; captain,-s,Kapitän,-e,m;
        researcher,-s,Forscherin,-nen,f; carpenter,-s,Tischler,-,m; dancer,-s,Tänzerin,-nen,f;
        merchant,-s,Händler,-,m; visitor,-s,Besucher,-,m; aunt,-s,Tante,-n,f; uncle,-s,Onkel,-,m"""),
    "food": nouns("""apple,-s,Apfel,Äpfel,m; pear,-s,Birne,-n,f; cake,-s,Kuchen,-,m; onion,-s,Zwiebel,-n,f;
        potato,-es,Kartoffel,-n,f; sausage,-s,Wurst,Würste,f; lemon,-s,Zitrone,-n,f; roll,-s,Brötchen,-,n;
        cucumber,-s,Gurke,-n,f; pumpkin,-s,Kürbis,-se,m; peach,-es,Pfirsich,-e,m; egg,-s,Ei,-er,n;
        mushroom,-s,Pilz,-e,m; pancake,-s,Pfannkuchen,-,m; carrot,-s,Möhre,-n,f; plum,-s,Pflaume,-n,f"""),
    "thing": nouns("""chair,-s,Stuhl,Stühle,m; table,-s,Tisch,-e,m; lamp,-s,Lampe,-n,f; clock,-s,Uhr,-en,f;
        suitcase,-s,Koffer,-,m; mirror,-s,Spiegel,-,m; basket,-s,Korb,Körbe,m; ladder,-s,Leiter,-n,f;
        umbrella,-s,Regenschirm,-e,m; violin,-s,Geige,-n,f; bucket,-s,Eimer,-,m; shelf,shelves,Regal,-e,n;
        carpet,-s,Teppich,-e,m; tent,-s,Zelt,-e,n; box,-es,Kiste,-n,f; rucksack,-s,Rucksack,Rucksäcke,m;
        plate,-s,Teller,-,m; key,-s,Schlüssel,-,m; drum,-s,Trommel,-n,f; pillow,-s,Kissen,-,n"""),
    "garment": nouns("""coat,-s,Mantel,Mäntel,m; shirt,-s,Hemd,-en,n; dress,-es,Kleid,-er,n;
        jacket,-s,Jacke,-n,f; scarf,scarves,Schal,-s,m; skirt,-s,Rock,Röcke,m; apron,-s,Schürze,-n,f;
        suit,-s,Anzug,Anzüge,m; jumper,-s,Pullover,-,m; blouse,-s,Bluse,-n,f"""),
    "text": nouns("""letter,-s,Brief,-e,m; book,-s,Buch,Bücher,n; report,-s,Bericht,-e,m;
        poem,-s,Gedicht,-e,n; contract,-s,Vertrag,Verträge,m; story,stories,Geschichte,-n,f;
        novel,-s,Roman,-e,m; message,-s,Nachricht,-en,f; recipe,-s,Rezept,-e,n; speech,-es,Rede,-n,f;
        invitation,-s,Einladung,-en,f; essay,-s,Aufsatz,Aufsätze,m; complaint,-s,Beschwerde,-n,f"""),
    "vehicle": nouns("""car,-s,Auto,-s,n; bicycle,-s,Fahrrad,Fahrräder,n; boat,-s,Boot,-e,n;
        lorry,lorries,Lastwagen,-,m; tractor,-s,Traktor,-en,m; motorbike,-s,Motorrad,Motorräder,n;
        sledge,-s,Schlitten,-,m; caravan,-s,Wohnwagen,-,m; carriage,-s,Kutsche,-n,f"""),
    "animal": nouns("""dog,-s,Hund,-e,m; cat,-s,Katze,-n,f; horse,-s,Pferd,-e,n; goat,-s,Ziege,-n,f;
        duck,-s,Ente,-n,f; rabbit,-s,Kaninchen,-,n; donkey,-s,Esel,-,m; cow,-s,Kuh,Kühe,f;
        bird,-s,Vogel,Vögel,m; goose,geese,Gans,Gänse,f; fox,-es,Fuchs,Füchse,m; pig,-s,Schwein,-e,n"""),
}

ADJECTIVES = {
    "person": entries("""young,jung; old,alt; tired,müde; friendly,freundlich; curious,neugierig;
        famous,berühmt; patient,geduldig; polite,höflich; nervous,nervös; clever,klug; shy,schüchtern;
        cheerful,fröhlich; experienced,erfahren; strict,streng; honest,ehrlich; proud,stolz"""),
    "food": entries("""fresh,frisch; small,klein; big,groß; delicious,köstlich; cheap,billig; soft,weich;
        cold,kalt; huge,riesig"""),
    "thing": entries("""heavy,schwer; new,neu; old,alt; broken,kaputt; dusty,staubig; valuable,wertvoll;
        green,grün; black,schwarz; ugly,hässlich; beautiful,schön; tiny,winzig; useful,nützlich"""),
    "garment": entries("""red,rot; blue,blau; yellow,gelb; white,weiß; warm,warm; wet,nass; clean,sauber;
        striped,gestreift; elegant,elegant; thin,dünn"""),
    "text": entries("""long,lang; short,kurz; important,wichtig; boring,langweilig; strange,seltsam;
        funny,lustig; sad,traurig; secret,geheim; difficult,schwierig; detailed,ausführlich"""),
    "vehicle": entries("""fast,schnell; slow,langsam; rusty,rostig; new,neu; dirty,schmutzig; grey,grau;
        comfortable,bequem; modern,modern"""),
    "animal": entries("""hungry,hungrig; brown,braun; wild,wild; tame,zahm; lazy,faul; sick,krank;
        small,klein; fat,dick; timid,scheu"""),
}

VERBS = [
    Verb(*forms)
    for forms in entries("""buy,bought,kaufen,kauft,gekauft,food thing garment vehicle animal;
        sell,sold,verkaufen,verkauft,verkauft,food thing garment vehicle animal;
        find,found,finden,findet,gefunden,thing garment text animal;
        look for,looked for,suchen,sucht,gesucht,thing garment text animal person;
        eat,ate,essen,isst,gegessen,food; cut,cut,schneiden,schneidet,geschnitten,food;
        taste,tasted,probieren,probiert,probiert,food; weigh,weighed,wiegen,wiegt,gewogen,food animal;
        order,ordered,bestellen,bestellt,bestellt,food thing garment;
        repair,repaired,reparieren,repariert,repariert,thing vehicle;
        carry,carried,tragen,trägt,getragen,thing; hide,hid,verstecken,versteckt,versteckt,thing text food;
        clean,cleaned,reinigen,reinigt,gereinigt,thing vehicle garment;
        wash,washed,waschen,wäscht,gewaschen,garment vehicle; sew,sewed,nähen,näht,genäht,garment;
        fold,folded,falten,faltet,gefaltet,garment; try on,tried on,an|probieren,probiert,anprobiert,garment;
        pack,packed,ein|packen,packt,eingepackt,garment food thing; read,read,lesen,liest,gelesen,text;
        write,wrote,schreiben,schreibt,geschrieben,text; print,printed,drucken,druckt,gedruckt,text;
        translate,translated,übersetzen,übersetzt,übersetzt,text; check,checked,prüfen,prüft,geprüft,text;
        explain,explained,erklären,erklärt,erklärt,text; lose,lost,verlieren,verliert,verloren,text thing;
        rent,rented,mieten,mietet,gemietet,vehicle; push,pushed,schieben,schiebt,geschoben,vehicle;
        collect,collected,ab|holen,holt,abgeholt,vehicle thing; feed,fed,füttern,füttert,gefüttert,animal;
        stroke,stroked,streicheln,streichelt,gestreichelt,animal; catch,caught,fangen,fängt,gefangen,animal;
        watch,watched,beobachten,beobachtet,beobachtet,animal person;
        meet,met,treffen,trifft,getroffen,person;
        draw,drew,zeichnen,zeichnet,gezeichnet,animal person vehicle; praise,praised,loben,lobt,gelobt,person;
        greet,greeted,begrüßen,begrüßt,begrüßt,person; call,called,an|rufen,ruft,angerufen,person;
        visit,visited,besuchen,besucht,besucht,person; wake,woke,wecken,weckt,geweckt,person;
        photograph,photographed,fotografieren,fotografiert,fotografiert,animal person vehicle thing;
        describe,described,beschreiben,beschreibt,beschrieben,animal person vehicle garment;
        choose,chose,aus|wählen,wählt,ausgewählt,text garment food""")
]

NAMES = [
    *("Anna", "Jonas", "Mira", "Felix", "Clara", "Emil", "Leyla", "Paul"),
    *("Nora", "Tobias", "Greta", "Karim", "Lena", "Oskar", "Ida", "Viktor"),
]
CITIES = entries("""Munich,München; Cologne,Köln; Vienna,Wien; Hamburg,Hamburg; Prague,Prag; Geneva,Genf;
    Milan,Mailand; Leipzig,Leipzig; Warsaw,Warschau; Lisbon,Lissabon; Bremen,Bremen; Zurich,Zürich""")
PLACES = entries("""in the kitchen,in der Küche; in the garden,im Garten; at the market,auf dem Markt;
    at the station,am Bahnhof; in the cellar,im Keller; by the river,am Fluss; in the village,im Dorf;
    behind the church,hinter der Kirche; in front of the town hall,vor dem Rathaus; at the harbour,im Hafen;
    in the forest,im Wald; on the beach,am Strand; under the bridge,unter der Brücke; at home,zu Hause;
    in the workshop,in der Werkstatt; next to the school,neben der Schule; on the island,auf der Insel;
    in the old town,in der Altstadt; in the courtyard,im Hof; near the castle,in der Nähe des Schlosses;
    in the mountains,in den Bergen; at the lake,am See; in the barn,in der Scheune""")
TIMES = entries("""on Monday,am Montag; on Tuesday,am Dienstag; on Friday,am Freitag; on Sunday,am Sonntag;
    in the morning,am Morgen; in the evening,am Abend; in winter,im Winter; in spring,im Frühling;
    after breakfast,nach dem Frühstück; before the concert,vor dem Konzert; at the weekend,am Wochenende;
    during the holidays,während der Ferien; after work,nach der Arbeit; at midnight,um Mitternacht;
    today,heute; despite the rain,trotz des Regens; shortly before sunset,kurz vor Sonnenuntergang""")
PAST_TIMES = entries("""yesterday,gestern; last week,letzte Woche; last year,letztes Jahr;
    two days ago,vor zwei Tagen; a month ago,vor einem Monat; after the storm,nach dem Sturm""")
FUTURE_TIMES = entries("""tomorrow,morgen; next week,nächste Woche; next year,nächstes Jahr; soon,bald;
    in three days,in drei Tagen; later,später""")
MANNERS = entries("""quickly,schnell; secretly,heimlich; again,wieder; alone,allein; reluctantly,widerwillig;
    without help,ohne Hilfe; for the first time,zum ersten Mal; with great pleasure,mit großer Freude""")
MODALS = entries("""must,must,muss,müssen; can,can,kann,können; wants to,want to,will,wollen;
    should,should,sollte,sollten; would like to,would like to,möchte,möchten; may,may,darf,dürfen""")
SAYINGS = entries("""says,sagt; believes,glaubt; knows,weiß; hopes,hofft; claims,behauptet; hears,hört;
    fears,befürchtet; suspects,vermutet""")
CONJUNCTIONS = entries("because,weil; although,obwohl; while,während; before,bevor; so that,sodass")
COUNTS = entries("two,zwei; three,drei; four,vier; five,fünf; seven,sieben; twelve,zwölf; many,viele")
MONTHS = entries("""January,Januar; February,Februar; March,März; May,Mai; June,Juni; July,Juli;
    October,Oktober; December,Dezember""")
EVENTS = entries("""The exhibition,Die Ausstellung; The fair,Die Messe; The conference,Die Tagung;
    The course,Der Kurs; The tournament,Das Turnier; The election,Die Wahl; The rehearsal,Die Probe""")

# Good pairs of kinds that filters tend to drop.
SHORT_PAIRS = entries("""Save,Speichern; Cancel,Abbrechen; Taxi,Taxi; OK,OK; Thank you!,Danke!; Yes.,Ja.;
    Good morning!,Guten Morgen!; Settings,Einstellungen; Hotel,Hotel; See you tomorrow.,Bis morgen.;
    Corvo Studio Pro 4,Corvo Studio Pro 4; No entry,Kein Zutritt; Why not?,Warum nicht?""")
FOREIGN = [
    "Le boulanger a vendu trois gâteaux au marché ce matin.",
    "Nous avons cherché la valise pendant toute la soirée.",
    "Pourquoi ta voisine ne veut-elle pas réparer son vieux vélo ?",
    "El pescador compró una chaqueta nueva cerca del puerto.",
    "Mañana los niños leerán un cuento muy largo en la escuela.",
    "La cantante ha dimenticato l'ombrello davanti alla chiesa.",
    "Ogrodnik nakarmił wczoraj głodnego psa na podwórku.",
    "Учительница вчера написала длинное письмо своей тёте.",
]
