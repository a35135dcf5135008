"""German. "Ein" and the ordinals take their ending from the words around them."""

import re

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.gender import gender_of
from wyoming_pockettts.text.normalize.language import Language, MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

_DATIVE = words("mit nach bei seit von zu aus in vor an ab unter außer binnen zwischen neben")
_ACCUSATIVE = words("für um durch gegen ohne auf über")
_BECOMES = words("ist war wird wurde wurden")
_WEAK_EN = words("""
    am im vom zum beim zur dem den des einem einen einer eines meinem meinen meiner deinem deinen
    deiner seinem seinen seiner ihrem ihren ihrer unserem unseren unserer jedem jeden diesem diesen
""")
_WEAK_E = words("der die das ins ans aufs eine meine deine seine ihre unsere jede jeder jedes")
_BEFORE_ORDINAL = _WEAK_EN - {"einer"} | words("""
    als ins mein dein sein ihr unser euer omas opas mamas papas muttis vatis
""")

_AMONG = re.compile(r" (?:der|von \d+) ([A-ZÄÖÜ]\w+)")
_EARLIER_AMOUNTS = re.compile(r"(?:\d+ \w+(?:,| und) )+$")
_RANGE_OF_DAYS = re.compile(r"\d\.(?:\d\d?\.)? ?(?:[-–]|bis|und|oder|,) ?$")


class German(Language):
    """See `Language` for what each table is."""

    code = "de"
    whole_decimals = 0
    clock_words = "Uhr"
    street = "straße"

    terms = table("""
        and=und; or=oder; to=bis; between=zwischen; per=pro; at=um; minus=minus; decimal=Komma
        version=Version; version_point=Punkt; number=Nummer; out_of=von; over=zu; by=mal; score=zu
        squared=hoch zwei; cubed=hoch drei
        ratio=zu; root=Wurzel aus; factorial=Fakultät
    """)
    symbols = table("""
        &=und; +=plus; ==gleich; <=kleiner als; >=größer als; @=at; ×=mal; ÷=geteilt durch
        ±=plus minus; ≤=kleiner gleich; ≥=größer gleich; ≠=ungleich; ≈=ungefähr; →=nach
        §=Paragraf; ∞=unendlich; ^=hoch; .=Punkt; /=Schrägstrich; :=Doppelpunkt; -=Bindestrich
        _=Unterstrich; ?=Fragezeichen; #=Raute; %=Prozent; *=Stern; !=Ausrufezeichen; ,=Komma
        ↑=hoch; ↓=runter
    """)
    compass = table("""
        N=Nord; O=Ost; S=Süd; W=West; NO=Nordost; SO=Südost; SW=Südwest; NW=Nordwest
    """)
    compass_letters = table("E=O")
    wordlike_points = words("SO")
    weather = table("""
        clearnight=klar; cloudy=bewölkt; exceptional=außergewöhnlich; fog=neblig; hail=Hagel
        lightning=Gewitter; lightningrainy=Gewitter mit Regen; partlycloudy=teilweise bewölkt
        pouring=strömender Regen; rainy=regnerisch; snowy=verschneit; snowyrainy=Schneeregen
        sunny=sonnig; windy=windig; windyvariant=windig und bewölkt
    """)
    months = series("""
        Januar Februar März April Mai Juni Juli August September Oktober November Dezember
    """)
    short_months = series("Jan Feb Mär,Mrz Apr Mai Jun Jul Aug Sep,Sept Okt Nov Dez")
    short_weekdays = table("""
        Mo=Montag; Di=Dienstag; Mi=Mittwoch; Do=Donnerstag; Fr=Freitag; Sa=Samstag; So=Sonntag
    """)
    titles = table("""
        Dr. Dr.med.=Doktor; Prof.=Professor; Hr.=Herr; Hrn.=Herrn; Fr.=Frau; St.=Sankt; ca. ca=circa
        z.B. zB=zum Beispiel; d.h.=das heißt; bzw.=beziehungsweise; ggf.=gegebenenfalls
        evtl.=eventuell; inkl.=inklusive; exkl.=exklusive; zzgl.=zuzüglich; u.a.=unter anderem
        z.T.=zum Teil; v.a.=vor allem; u.U.=unter Umständen; i.d.R.=in der Regel; vgl.=vergleiche
        bspw.=beispielsweise; bzgl.=bezüglich; mind.=mindestens; sog.=sogenannt
        vs.=versus; z.Zt. zzt.=zurzeit; Nr.=Nummer; Tel.=Telefon; lt.=laut; u.=und;
        gem.=gemäß; voraussichtl. vsl.=voraussichtlich; Fam.=Familie; Ing.=Ingenieur
        Dipl.=Diplom; wg.=wegen; ggü.=gegenüber; abzgl.=abzüglich; einschl.=einschließlich
        insb. insbes.=insbesondere; ehem.=ehemals; Ri.=Richtung; bzw=beziehungsweise; evtl=eventuell
    """)
    short_forms = table("""
        usw.=und so weiter; etc.=et cetera; Str.=Straße; o.ä. o.Ä.=oder Ähnliches
        tägl. tgl.=täglich; u.v.m. uvm.=und vieles mehr; MwSt. MwSt=Mehrwertsteuer
        Hbf. Hbf=Hauptbahnhof; Std.=Stunden
        Temp.=Temperatur; Jh.=Jahrhundert; OG=Obergeschoss; Mio.=Millionen; Mrd.=Milliarden
        Feb.=Februar; Aug.=August; Sept.=September; Okt.=Oktober; Nov.=November; Dez.=Dezember
        insg. insges.=insgesamt; mtl.=monatlich; jährl.=jährlich; wöchentl.=wöchentlich
        durchschn.=durchschnittlich; Bhf. Bf.=Bahnhof; Pl.=Platz; Whg.=Wohnung; Pers.=Personen
        Geb.=Geburtstag; Abf.=Abfahrt; Ank.=Ankunft; usw=und so weiter; Jhd.=Jahrhundert
        v.Chr.=vor Christus; n.Chr.=nach Christus; UG=Untergeschoss; DG=Dachgeschoss
    """)
    number_titles = table("""
        Nr=Nummer; S.=Seite; Abs.=Absatz; min.=mindestens; max.=maximal; KW=Kalenderwoche
        Zi.=Zimmer; Gl.=Gleis; Kap.=Kapitel; Kl.=Klasse; Bd.=Band; Art.=Artikel
    """)
    base_units = nouns("""
        %=Prozent:n; ‰=Promille:n; °=Grad:n; °C=Grad Celsius:n; °F=Grad Fahrenheit:n; K=Kelvin:n
        W=Watt:n; Wh=Wattstunde(n):f; VA=Voltampere:n; var=Var:n; varh=Varstunde(n):f; BTU=B T U:n
        J=Joule:n; cal=Kalorie(n):f; thm=Therm:n; A=Ampere:n; Ah=Amperestunde(n):f; V=Volt:n
        Ω=Ohm:n; s=Sekunde(n):f; min=Minute(n):f; h=Stunde(n):f; d=Tag(e); w=Woche(n):f
        mo=Monat(e); y=Jahr(e):n; m=Meter; in=Zoll; ft=Fuß; yd=Yard:n; mi=Meile(n):f
        nmi=Seemeile(n):f; Hz=Hertz:n; Pa=Pascal:n; bar=Bar:n; mmHg=Millimeter Quecksilbersäule
        inHg=Zoll Quecksilbersäule; inH2O=Zoll Wassersäule; psi=P S I:n; atm=Atmosphäre(n):f
        dB=Dezibel:n; dBA=Dezibel A:n; dBm=Dezibel Milliwatt:n; CCF=Hundert Kubikfuß:n
        MCF=Tausend Kubikfuß:n; L=Liter; gal=Gallone(n):f; floz=Flüssigunze(n):f; ac=Acre; ha=Hektar
        g=Gramm:n; t=Tonne(n):f; oz=Unze(n):f; lb=Pfund:n; st=Stone; S=Siemens:n; lx=Lux:n
        lm=Lumen:n; rpm=Umdrehung(en) pro Minute:f; bpm=Schlag pro Minute|Schläge pro Minute
        ppm=P P M:n; ppb=P P B:n; mol=Mol:n; Bq=Becquerel:n; Ci=Curie:n; Sv=Sievert:n; kn=Knoten
        Bft=Beaufort:n; bit=Bit:n; B=Byte:n; ¢ ct Ct=Cent; x=mal:n; TL=Teelöffel; EL=Esslöffel
        Stk Stk.=Stück:n; Pck. Pkg.=Packung(en):f; Wp=Watt peak:n; PS=P S:n; Msp.=Messerspitze(n):f
        ★=Stern(e)
    """)
    unit_spellings = table("""
        Min. Min min.=min; Std. Std std=h; Sek. Sek sek=s; U/min=rpm; Tg.=d; ct.=ct; F=°F; C=°C
    """)
    prefixes = table("μ=mikro; c=zenti; d=dezi; h=hekto; p=piko")
    powers = nouns("²=Quadrat{}; ³=Kubik{}")
    currencies = nouns("""
        USD=Dollar; EUR=Euro; GBP=Pfund:n; JPY=Yen; INR=Rupie(n):f; BRL=Real; CHF=Franken
        MXN=Peso(s); RUB=Rubel; BTC=Bitcoin; PLN=Zloty; SEK=Krone(n):f; KRW=Won; CNY=Yuan
    """)
    cents = nouns("*=Cent; GBP=Penny|Pence; CHF=Rappen")
    thousands = words("k Tsd. Tsd tausend Tausend")
    price_scales = nouns("M m Mill.=Million(en):f; B bn Mia. Mia=Milliarde(n):f; T=Billion(en):f")
    scales = nouns("""
        k Tsd.=tausend:n; Mio. Mio Million Millionen=Million(en):f
        Mrd. Mrd Milliarde Milliarden=Milliarde(n):f; Bio. Billion Billionen=Billion(en):f
    """)

    wordlike_units = words("in")
    function_words = (
        _DATIVE
        | _ACCUSATIVE
        | words("""
        und oder bis ist sind war wurde wird hat der die das den dem des am im vom zum zur ein eine
        es ich du er sie wir bitte heute morgen gerade bereits wurde werden haben offen aber dann
        danach jetzt
    """)
    )

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule("d", r"(?<![\w.,:])(\d{1,3})\.(?!\d|\.)", self._ordinal),
            Rule("d", r"(\d{1,3})-?(s?te[mnrs]?)\b", self._suffixed_ordinal),
            Rule(
                "d",
                r"(\d{1,4})-?(ern?|mal|fach[a-z]{0,3}|[a-zäöü]{2,8}ige?[mnrs]?)\b",
                self._compound,
            ),
        )

    def _ordinal(self, context: MatchContext) -> str | None:
        word, previous = context.following, context.previous
        # The splitter has ended the sentence wherever the dot was a full stop.
        goes_on = word.islower() or (word and word.lower() not in self.function_words)
        is_last_day = previous in {"am", "vom", "zum", "dem", "den", "der"}
        is_rank = context.near(Meaning.RANK) and not _BECOMES.isdisjoint(context.before(2))
        # "Eine 2" is a mark and "die 5" a bus, unless an ordinal came before.
        stands_alone = previous in _BEFORE_ORDINAL or (
            previous in _WEAK_E and re.search(r"\d\. ", context.left)
        )
        if not (
            goes_on or is_last_day or is_rank or stands_alone or re.match(r"[-–,]", context.right)
        ):
            return None
        gender = "f" if "sie" in context.before(3) and not is_last_day else "m"
        if word[:1].isupper():
            gender = self.gender(word.lower())
        spoken = self.ordinal(int(context[1]))[:-1] + self._ordinal_ending(context, gender)
        return spoken + context.full_stop()

    def _suffixed_ordinal(self, context: MatchContext) -> str:
        return self.ordinal(int(context[1])) + context[2].rpartition("e")[2]

    def _compound(self, context: MatchContext) -> str:
        """80er, 3-mal, 5-minütig."""
        number = int(context[1])
        stem = self.year(number) if context[2].startswith("er") else self.cardinal(number)
        return ("ein" if number == 1 and not context[2].startswith("er") else stem) + context[2]

    def _ordinal_ending(self, context: MatchContext | None, gender: str) -> str:
        previous, earlier = [*(context.before(2) if context else ()), "", ""][:2]
        if context and not context.previous:
            # "Am Montag, 3. Mai" and "am 1. und 2. Mai" carry their case over.
            is_weekday = (
                previous.endswith(("tag", "woch")) or previous.title() in self.short_weekdays
            )
            carries = is_weekday and earlier in _WEAK_EN | _DATIVE
            previous = "am" if carries or _RANGE_OF_DAYS.search(context.left) else ""
        elif previous in {"und", "oder"}:
            previous = earlier
        if previous == "der":
            return "en" if gender == "f" or earlier in _DATIVE | _ACCUSATIVE else "e"
        if previous in _WEAK_E:
            return "e"
        if previous in _WEAK_EN or previous in _DATIVE or previous in {"bis", "für"}:
            return "er" if gender == "f" and previous in _DATIVE else "en"
        return {"m": "er", "f": "e", "n": "es"}[gender]

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:
        name, before_name = self.ordinal(number).capitalize(), context.before(2)[-1]
        if before_name in _DATIVE:
            return f"{'der' if gender == 'f' else 'dem'} {name}n"
        if gender == "f":
            return f"die {name}"
        return f"den {name}n" if before_name in _ACCUSATIVE else f"der {name}"

    def year(self, number: int) -> str:
        return self.spell(number, "spellout-numbering-year")

    def is_year(self, number: int, context: MatchContext) -> bool:
        if context.beside(Meaning.YEAR) or not 1100 <= number < 2100:
            return 1100 <= number < 2100
        if self.counted(context):
            return self._is_verb_next(context) and (number >= 1800 or number % 100 > 0)
        starts_sentence = not context.before(1) and context.following.islower() and number % 50
        return number >= 1800 or bool(starts_sentence) or context.near(Meaning.YEAR) >= 1 / 4

    def _is_verb_next(self, context: MatchContext) -> bool:
        """1969 landeten Menschen, but 1969 neue Fotos: an adjective's -en needs a word before."""
        word = context.following
        if context.previous in (_DATIVE | _WEAK_EN | _WEAK_E) - {"von", "zwischen"}:
            return False
        return word.islower() and bool(re.fullmatch(r"\w+en|(?!ge|un)\w{3,}te", word))

    def gender(self, word: str) -> str:
        return gender_of(word, self.code)

    def counted(self, context: MatchContext) -> Noun | None:
        word, second = context.next_words
        if (among := _AMONG.match(context.right)) and not context.beside(Meaning.LABEL):
            # Eine von drei Lampen. Only a feminine plural gives its singular away.
            stems = (among[1].lower().removesuffix(ending) for ending in ("n", "en"))
            is_feminine = among[1].endswith("en") and "f" in map(self.gender, stems)
            return Noun("", "", "f") if is_feminine else None
        counted = super().counted(context)
        if not counted or word[0].isupper() or word.lower() in self.unit_names:
            return counted
        if second[:1].isupper() and re.search("e[mnrs]?$", word):
            return Noun(word, word, self.gender(second.lower()))
        return None

    def counted_by(self, amount: Amount, context: MatchContext) -> Noun | None:  # noqa: ARG002
        """After a noun, a number is that noun's name, unless a verb asks for an amount."""
        counted, previous = self.counted(context), context.previous
        if re.search(r"[^\W\d]-$", context.left):
            return None  # Formel-1-Rennen
        if not previous or context.following.lower() in self.unit_names:
            return counted
        if previous in self.function_words or context.left.split()[-1].islower():
            return counted
        is_asked = context.is_asked_for(7) or self._follows_command(context)
        return counted if is_asked or context.beside(Meaning.COUNT) else None

    def ordinal_before(self, number: int, context: MatchContext) -> str | None:
        """Im II. Weltkrieg."""
        word = re.match(r"\. ([A-ZÄÖÜ]\w+)", context.right)
        if not word or context.previous not in _WEAK_E | _WEAK_EN:
            return None
        context.end += 1
        ending = self._ordinal_ending(context, self.gender(word[1].lower()))
        return self.ordinal(number)[:-1] + ending

    def decade(self, digits: str) -> str:
        return f"{self.year(int(digits) or 2000)}er"

    def _case(self, context: MatchContext | None) -> str:
        """The case's initial: d for the dative, a for the accusative, else n."""
        # One preposition governs all of "in 1 Stunde und 1 Minute".
        left = _EARLIER_AMOUNTS.sub("", context.left.lower()) if context else ""
        meanings, written = self.evidence.meanings, re.findall(r"[^\W\d]+", left)[::-1]
        earlier = [word for word in written if Meaning.HEDGE not in meanings("before", word)]
        if earlier and not re.search(r"[\d,:] ?$", left):
            if earlier[0] in _DATIVE:
                return "d"
            if earlier[0] in _ACCUSATIVE:
                return "a"
        # The verb comes before, or last as in a recipe: 1 Apfel schälen.
        last = [word for word in context.after(12)[-1:] if word.endswith("n")] if context else []
        takes_object = any(Meaning.OBJECT in meanings("near", word) for word in earlier + last)
        return "a" if takes_object or (context and self._follows_command(context)) else "n"

    def _follows_command(self, context: MatchContext) -> bool:
        """Whether the one word before looks like "Verrühre"."""
        word = context.previous
        is_first = len(context.before(2)) == 1 and word not in self.function_words
        return is_first and word.endswith("e") and not context.beside(Meaning.LABEL)

    def agreeing(self, number: int, counted: Noun, context: MatchContext | None) -> str:
        if number != 1:
            return self.cardinal(number)
        if counted.one in {"Uhr", "mal"} or (context and re.match(r"-[^\W\d]", context.right)):
            return "ein"
        case = self._case(context)
        if counted.gender == "f":
            return "einer" if case == "d" else "eine"
        if counted.one.islower() and counted.one.endswith("en") and case != "d":
            return "einen"
        return {"dm": "einem", "dn": "einem", "am": "einen"}.get(case + counted.gender, "ein")

    def noun_form(self, amount: Amount, unit: Noun, context: MatchContext | None) -> str:
        name = super().noun_form(amount, unit, context)
        declines = unit.one != name and name in {"Tage", "Monate", "Jahre"}
        declines = declines and not (context and context.right.startswith("-"))
        return name + "n" if declines and self._case(context) == "d" else name

    def price(self, whole: str, cents: int, cent: Noun) -> str:
        return f"{whole} {self.cardinal(cents)}" if cents > 9 else super().price(whole, cents, cent)

    def fraction(self, top: int, bottom: int) -> str:
        if bottom == 2:
            return "ein halb"
        part = re.sub("^ein(?=hundert|tausend)", "", self.ordinal(bottom)).capitalize() + "l"
        return f"{'ein' if top == 1 else self.cardinal(top)} {part}"

    def mixed_fraction(self, whole: int, top: int, bottom: int) -> str:
        start = "ein" if whole == 1 else self.cardinal(whole)
        return start + ("einhalb" if bottom == 2 else f" {self.fraction(top, bottom)}")

    def fraction_of(
        self, whole: int, top: int, bottom: int, counted: Noun, context: MatchContext
    ) -> str:
        if whole:
            return f"{self.mixed_fraction(whole, top, bottom)} {counted.many}"
        if bottom != 2:
            return f"{self.fraction(top, bottom)} {counted.one}"
        article = self.agreeing(1, counted, context)
        ending = {"m": "er", "n": "es"}.get(counted.gender, "e") if len(article) < 5 else "en"
        return f"{article} halb{ending} {counted.one}"

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:  # noqa: ARG002
        spoken = f"{'ein' if hour == 1 else self.cardinal(hour)} Uhr"
        return f"{spoken} {self.cardinal(minute)}" if minute else spoken

    def date(self, day: int, month: int, year: int | None, context: MatchContext | None) -> str:
        ordinal = self.ordinal(day)[:-1] + self._ordinal_ending(context, "m")
        spoken = f"{ordinal} {self.months[month - 1]}"
        return spoken if year is None else f"{spoken} {self.year(year)}"


LANGUAGE = German
