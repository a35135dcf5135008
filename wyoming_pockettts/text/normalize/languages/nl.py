"""Dutch. Most units stay singular after a number: tien kilometer, but tien graden."""

import re

from wyoming_pockettts.text.normalize.language import Language, MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

_NEUTER = words("uur jaar glas pak brood procent pond ons blik ei")


class Dutch(Language):
    """See `Language` for what each table is."""

    code = "nl"
    clock_words = "uur|u"
    street = "straat"

    terms = table("""
        and=en; or=of; to=tot; between=tussen; per=per; at=om; minus=min; decimal=komma
        version=versie; version_point=punt; number=nummer; out_of=van de; over=over; by=bij
        score=; squared=kwadraat; cubed=tot de derde
        ratio=op; root=wortel van; factorial=faculteit
    """)
    symbols = table("""
        &=en; +=plus; ==is; <=kleiner dan; >=groter dan; @=apenstaartje; ×=keer; ÷=gedeeld door
        ±=ongeveer; ≤=kleiner dan of gelijk aan; ≥=groter dan of gelijk aan; ≠=is niet; ≈=ongeveer
        →=naar; §=paragraaf; ∞=oneindig; ^=tot de macht; .=punt; /=slash; :=dubbele punt
        -=streepje; _=laag streepje; ?=vraagteken; #=hekje; %=procent; *=sterretje; !=uitroepteken
        ,=komma
        ↑=omhoog; ↓=omlaag
    """)
    compass = table("""
        N=noord; O=oost; Z=zuid; W=west; NO=noordoosten; ZO=zuidoosten; ZW=zuidwesten
        NW=noordwesten
    """)
    compass_letters = table("E=O; S=Z")
    wordlike_points = words("ZO")
    weather = table("""
        clearnight=helder; cloudy=bewolkt; exceptional=uitzonderlijk; fog=mistig; hail=hagel
        lightning=onweer; lightningrainy=onweer met regen; partlycloudy=gedeeltelijk bewolkt
        pouring=stortregen; rainy=regenachtig; snowy=sneeuw; snowyrainy=natte sneeuw; sunny=zonnig
        windy=winderig; windyvariant=winderig en bewolkt
    """)
    months = series("""
        januari februari maart april mei juni juli augustus september oktober november december
    """)
    short_months = series("jan feb mrt apr mei jun jul aug sep,sept okt nov dec")
    short_weekdays = table("""
        ma=maandag; di=dinsdag; wo=woensdag; do=donderdag; vr=vrijdag; za=zaterdag; zo=zondag
    """)
    titles = table("""
        dhr.=de heer; mevr. mw.=mevrouw; dr.=dokter; prof.=professor; ir. ing.=ingenieur; St.=Sint
        bijv. bv. b.v.=bijvoorbeeld; ca.=circa; ong.=ongeveer; o.a.=onder andere; nl.=namelijk
        d.w.z. dwz.=dat wil zeggen; i.p.v. ipv=in plaats van; m.b.t.=met betrekking tot
        i.v.m. ivm=in verband met; t.o.v.=ten opzichte van; d.m.v.=door middel van; evt.=eventueel
        m.a.w.=met andere woorden; n.a.v.=naar aanleiding van; incl.=inclusief; excl.=exclusief
        gem.=gemiddeld; nr.=nummer; t/m t.e.m.=tot en met; blz.=bladzijde; vs.=tegen
        resp.=respectievelijk; zgn.=zogenaamd; v.a.=vanaf; fam.=familie; drs.=doctorandus
        t.a.v.=ter attentie van; m.i.v.=met ingang van; m.u.v.=met uitzondering van
        vnl.=voornamelijk; burg.=burgemeester
    """)
    short_forms = table("""
        enz.=enzovoort; etc.=et cetera; a.u.b. aub=alstublieft; z.s.m. zsm=zo snel mogelijk
        e.d.=en dergelijke; a.s.=aanstaande; jl.=jongstleden; n.v.t.=niet van toepassing
        temp.=temperatuur; p.p.=per persoon; p/m p/mnd=per maand; p/j=per jaar; p/w=per week
        p/u=per uur; p/st=per stuk; pers.=personen; afd.=afdeling; v.Chr.=voor Christus
        n.Chr.=na Christus; o.i.d.=of iets dergelijks
    """)
    number_titles = table("nr=nummer; p.=pagina; min.=minimaal; max.=maximaal; tel.=telefoon")
    base_units = nouns("""
        %=procent; ‰=promille; °=graad|graden; °C=graad Celsius|graden Celsius; K=kelvin; W=watt
        °F=graad Fahrenheit|graden Fahrenheit; Wh=wattuur; VA=voltampère; var=var; varh=varuur
        BTU=B T U; J=joule; cal=calorie(ën); thm=therm; A=ampère; Ah=ampère-uur; V=volt; Ω=ohm
        s=seconde(n); min=minuut|minuten; h=uur; d=dag(en); w=week|weken; mo=maand(en); y=jaar
        m=meter; in=inch; ft=voet; yd=yard; mi=mijl; nmi=zeemijl; Hz=hertz; Pa=pascal; bar=bar
        mmHg=millimeter kwik; inHg=inch kwik; inH2O=inch waterkolom; psi=P S I; atm=atmosfeer
        dB=decibel; dBA=decibel A; dBm=decibel milliwatt; CCF=honderd kubieke voet
        MCF=duizend kubieke voet; L=liter; gal=gallon; floz=vloeibare ounce; ac=acre; ha=hectare
        g=gram; t=ton; oz=ounce; lb=pond; st=stone; S=siemens; lx=lux; lm=lumen
        rpm=toer(en) per minuut; bpm=slag(en) per minuut; ppm=P P M; ppb=P P B; mol=mol
        Bq=becquerel; Ci=curie; Sv=sievert; kn=knoop|knopen; Bft bft=Beaufort; bit=bit; B=byte
        ¢ ct=cent; x=keer; tl=theelepel(s); el=eetlepel(s); st.=stuk(s); Wp=wattpiek
        ★=ster(ren)
    """)
    unit_spellings = table("min.=min; sec.=s; u=h; gr=g; F=°F; C=°C")
    powers = nouns("²=vierkante {}; ³=kubieke {}")
    currencies = nouns("""
        USD=dollar; EUR=euro; GBP=pond; JPY=yen; INR=roepie; BRL=real; CHF=frank; MXN=peso
        RUB=roebel; BTC=bitcoin; PLN=zloty; SEK=kroon|kronen; KRW=won; CNY=yuan
    """)
    cents = nouns("*=cent; GBP=penny|pence")
    thousands = words("k K duizend")
    price_scales = nouns("M m milj. mio=miljoen; B bn mrd=miljard")
    scales = nouns("mln mln. miljoen=miljoen; mld mld. miljard=miljard")

    function_words = words("""
        aan als bij dan dat de die door een en er het in is maar met na naar nu of om op over staat
        te tot uit van vandaag morgen voor was wordt zijn heeft graag
    """)

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule(
                "d", r"([1-9]\d)(\d\d) ?([A-Z]{2})(?=,? (?:in )?[A-Z']|[.,]?$)", self._postal_code
            ),
            Rule(
                "d", r"(\d{1,6})-?(?:e|de|ste|ᵉ)\b", lambda context: self.ordinal(int(context[1]))
            ),
        )

    def _postal_code(self, context: MatchContext) -> str | None:
        if context[3] in self.units:
            return None
        return f"{self.figure(context[1])} {self.figure(context[2])} {' '.join(context[3])}"

    def decade(self, digits: str) -> str:
        return f"jaren {self.year(int(digits))}"

    def cardinal(self, number: int) -> str:
        # Without its accents, "een" is the article.
        spoken = re.sub(r"\been\b", "één", super().cardinal(number))
        spoken = re.sub("^duizendhonderd", "elfhonderd", spoken)
        return re.sub(r"duizend(?=\w)", "duizend ", spoken)

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:  # noqa: ARG002
        return f"de {self.ordinal(number)}"

    def year(self, number: int) -> str:
        century, rest = divmod(number, 100)
        if not 11 <= century <= 19:
            return self.cardinal(number)
        return f"{self.cardinal(century)}honderd{self.cardinal(rest) if rest else ''}"

    def is_year(self, number: int, context: MatchContext) -> bool:  # noqa: ARG002
        return 1100 <= number < 2000

    def from_point(self, letter: str, context: MatchContext) -> str:
        return self.compass[letter] + ("en" if context.previous == "het" else "")

    def price(self, whole: str, cents: int, cent: Noun) -> str:
        return f"{whole} {self.cardinal(cents)}" if cents > 9 else super().price(whole, cents, cent)

    def fraction(self, top: int, bottom: int) -> str:
        part = {2: "half", 4: "kwart"}.get(bottom) or self.ordinal(bottom)
        return f"{'een' if top == 1 else self.cardinal(top)} {part}"

    def mixed_fraction(self, whole: int, top: int, bottom: int) -> str:
        return (
            "anderhalf" if (whole, bottom) == (1, 2) else super().mixed_fraction(whole, top, bottom)
        )

    def fraction_of(
        self,
        whole: int,
        top: int,
        bottom: int,
        counted: Noun,
        context: MatchContext,  # noqa: ARG002
    ) -> str:
        spoken = self.mixed_fraction(whole, top, bottom) if whole else self.fraction(top, bottom)
        if counted.one not in _NEUTER and not counted.one.endswith("je"):
            spoken = re.sub("half$", "halve", spoken)
        return f"{spoken} {counted.one}"

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:  # noqa: ARG002
        spoken = f"{self.cardinal(hour)} uur"
        return f"{spoken} {self.cardinal(minute)}" if minute else spoken

    def date(self, day: int, month: int, year: int | None, context: MatchContext | None) -> str:  # noqa: ARG002
        spoken = f"{self.cardinal(day)} {self.months[month - 1]}"
        return spoken if year is None else f"{spoken} {self.year(year)}"


LANGUAGE = Dutch
