"""French. Belgium and Switzerland have their own words for seventy and ninety."""

import re
from types import MappingProxyType

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

from .romance import Romance

_ELIDED = table("de=d'; du=de l'; le=l'; au=à l'")
_ELIDES = re.compile(rf"(?i)\b({'|'.join(_ELIDED)}) $")


class French(Romance):
    """See `Language` and `Romance` for what each table is."""

    code = "fr"
    dot_groups = False
    whole_decimals = 3
    clock_words = "heures"

    terms = table("""
        and=et; or=ou; to=à; between=entre; per=par; at=à; minus=moins; decimal=virgule; of=de
        version=version; version_point=point; number=numéro; out_of=sur; over=sur; by=par; score=à
        squared=au carré; cubed=au cube
        ratio=pour; root=racine carrée de; factorial=factorielle
    """)
    symbols = table("""
        &=et; +=plus; ==égale; <=inférieur à; >=supérieur à; @=arobase; ×=fois; ÷=divisé par
        ±=plus ou moins; ≤=inférieur ou égal à; ≥=supérieur ou égal à; ≠=différent de; ≈=environ
        →=vers; §=paragraphe; ∞=infini; ^=puissance; .=point; /=slash; :=deux-points; -=tiret
        _=tiret bas; ?=point d'interrogation; #=dièse; %=pour cent; *=étoile; ,=virgule
        !=point d'exclamation
        ↑=en hausse; ↓=en baisse
    """)
    compass = table("""
        N=nord; E=est; S=sud; O=ouest; NE=nord-est; SE=sud-est; SO=sud-ouest; NO=nord-ouest
    """)
    compass_letters = table("W=O")
    wordlike_points = words("SE NE")
    weather = table("""
        clearnight=dégagé; cloudy=nuageux; exceptional=exceptionnel; fog=brouillard; hail=grêle
        lightning=orageux; lightningrainy=orageux et pluvieux; partlycloudy=partiellement nuageux
        pouring=très pluvieux; rainy=pluvieux; snowy=neigeux; snowyrainy=neigeux et pluvieux
        sunny=ensoleillé; windy=venteux; windyvariant=venteux et nuageux
    """)
    months = series("""
        janvier février mars avril mai juin juillet août septembre octobre novembre décembre
    """)
    short_months = series("janv,jan févr,fév mars avr mai juin juil août sept oct nov déc")
    short_weekdays = table("""
        lun=lundi; mar=mardi; mer=mercredi; jeu=jeudi; ven=vendredi; sam=samedi; dim=dimanche
    """)
    titles = table("""
        M.=Monsieur; MM.=Messieurs; Mme Mme.=Madame; Mmes=Mesdames; Mlle Mlle.=Mademoiselle
        Dr Dr.=Docteur; Pr Pr.=Professeur; St St.=Saint; Ste Ste.=Sainte; env.=environ
        p.ex.=par exemple; ex.=exemple
        av.=avenue; bd bd.=boulevard; cf.=voir; tél.=téléphone; vs vs.=contre
        Mgr=Monseigneur; boul.=boulevard; pl.=place; fg=faubourg; rte=route; imp.=impasse
    """)
    short_forms = table("""
        etc. etc=et cetera; rdv RDV=rendez-vous; svp SVP s.v.p.=s'il vous plaît
        stp=s'il te plaît; max.=maximum; appt. appt=appartement; temp.=température; janv.=janvier
        févr.=février; avr.=avril; juil.=juillet; oct.=octobre; nov.=novembre; déc.=décembre
        apt. apt=appartement; bât.=bâtiment; pers.=personnes; arr.=arrondissement
        RDC rdc=rez-de-chaussée; Rdv=rendez-vous; moy.=moyenne
    """)
    number_titles = table("n° nº no.=numéro; p.=page; min.=minimum; chap.=chapitre")
    base_units = nouns("""
        %=pour cent; ‰=pour mille; °=degré(s); °C=degré(s) Celsius; °F=degré(s) Fahrenheit
        K=kelvin(s); W=watt(s); Wh=wattheure(s); VA=voltampère(s); var=var(s); varh=varheure(s)
        BTU=B T U; J=joule(s); cal=calorie(s):f; thm=therm(s); A=ampère(s); Ah=ampère(s)-heure(s)
        V=volt(s); Ω=ohm(s); s=seconde(s):f; min=minute(s):f; h=heure(s):f; d=jour(s)
        w=semaine(s):f; mo=mois; y=an(s); m=mètre(s); in=pouce(s); ft=pied(s); yd=yard(s)
        mi=mile(s); nmi=mille(s) marin(s); Hz=hertz; Pa=pascal(s); bar=bar(s)
        mmHg=millimètre(s) de mercure; inHg=pouce(s) de mercure; inH2O=pouce(s) d'eau; psi=P S I
        atm=atmosphère(s):f; dB=décibel(s); dBA=décibel(s) A; dBm=décibel(s)-milliwatt(s)
        CCF=centaine(s) de pieds cubes:f; MCF=millier(s) de pieds cubes; L=litre(s); gal=gallon(s)
        floz=once(s) liquide(s):f; ac=acre(s); ha=hectare(s); g=gramme(s); t=tonne(s):f
        oz=once(s):f; lb=livre(s):f; st=stone(s); S=siemens; lx=lux; lm=lumen(s)
        rpm=tour(s) par minute; bpm=battement(s) par minute; ppm=partie(s) par million:f
        ppb=partie(s) par milliard:f; mol=mole(s):f; Bq=becquerel(s); Ci=curie(s); Sv=sievert(s)
        kn=nœud(s); Bft=Beaufort; bit=bit(s); B=octet(s); ¢ ct cts=centime(s); x=fois:f
        ko Ko=kilooctet(s); Mo=mégaoctet(s); Go=gigaoctet(s); To=téraoctet(s)
        Wp=watt(s)-crête; càs c.à.s c.à.s.=cuillère(s) à soupe:f
        càc c.à.c c.à.c.=cuillère(s) à café:f
        ★=étoile(s):f
    """)
    unit_spellings = MappingProxyType(
        {
            **table("min. mn=min; sec.=s; j=d; H=h; tr/min=rpm; F=°F; C=°C; Wc=Wp; kWc=kWp"),
            **dict.fromkeys(("c. à s.", "c. à soupe", "c à s"), "càs"),
            **dict.fromkeys(("c. à c.", "c. à café", "c à c"), "càc"),
        }
    )
    prefixes = table("M=méga; T=téra; P=péta; d=déci; Mi=mébi; Ti=tébi; Pi=pébi; Zi=zébi")
    powers = nouns("²={} carré(s); ³={} cube(s)")
    currencies = nouns("""
        USD=dollar(s); EUR=euro(s); GBP=livre(s):f; JPY=yen(s); INR=roupie(s):f; BRL=réal|réaux
        CHF=franc(s); MXN=peso(s); RUB=rouble(s); BTC=bitcoin(s); PLN=zloty(s); SEK=couronne(s):f
        KRW=won(s); CNY=yuan(s)
    """)
    cents = nouns("*=centime(s); USD=cent(s); GBP=penny|pence")
    thousands = words("k K mille")
    price_scales = nouns("m Mio mio=million(s); B bn Mrd Mrds md mds=milliard(s)")
    scales = nouns("k=mille; M million millions=million(s); Md Mds milliard milliards=milliard(s)")
    parts = nouns("2=demi(s); 3=tiers; 4=quart(s)")
    half = table("m=demi; f=demie")

    wordlike_units = words("in")
    function_words = words("""
        à a au aux avec dans de des du en est et était il elle la le les ou par pour que qui sont
        sur un une vers ce cette se sera reste mais demain aujourd hier
        contre face après grâce ne n lors chez
    """)

    articles = words("le la l du au ton ta votre mon ma ce cette")
    neutral_adjectives = words("autre même jeune simple")

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule(
                "d", r"(\d{1,6})(ers?|[eè]?res?|i?[eè]mes?|es?|è|nde?|ᵉʳ?|ʳᵉ)(?!\w)", self._ordinal
            ),
            Rule("w", r"c\.?-à-d\b\.?", lambda _: "c'est-à-dire"),
            Rule("d", r"([12]) ?m ?(\d\d)(?![.,]?\d|\w)", self._height),
            Rule("d", r"(24|[5-7]) ?([hHj]) ?/ ?(24|7)(?!\d)", self._opening_times),
        )

    def _height(self, context: MatchContext) -> str:
        return f"{self.count(Amount(int(context[1])), self.units['m'])} {self.figure(context[2])}"

    def _opening_times(self, context: MatchContext) -> str:
        """24h/24 and 7j/7."""
        span = self.count(Amount(int(context[1])), self.units[context[2]])
        return f"{span} sur {self.cardinal(int(context[3]))}"

    def _ordinal(self, context: MatchContext) -> str:
        number, mark = int(context[1]), context[2]
        if mark.startswith("nd") and number == 2:
            return "seco" + mark
        spoken = self.ordinal(number, "f" if re.search("re|ʳᵉ", mark) else "m")
        return spoken + ("s" if mark.endswith("s") else "")

    def spell(self, number: int, rules: str) -> str:
        spoken = super().spell(number, rules).replace("-et-", " et ")
        return re.sub(r"(quatre-vingt|cent|mille) et (?=unième|onzième)", r"\1-", spoken)

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:  # noqa: ARG002
        return self.ordinal(1, gender) if number == 1 else self.cardinal(number)

    def singular(self, word: str) -> str:
        return word if word == "fois" else word.removesuffix("s")

    def noun_form(self, amount: Amount, unit: Noun, context: MatchContext | None) -> str:  # noqa: ARG002
        return unit.one if amount.whole < 2 else unit.many

    def millions_of(self, millions: str, name: str) -> str:
        elides = name.startswith(("a", "e", "é", "i", "o", "u", "heu", "hab", "hec"))
        return f"{millions} d'{name}" if elides else f"{millions} de {name}"

    def phone_group(self, digits: str) -> str:
        if len(digits) <= 3:
            return self.figure(digits)
        if len(digits) % 2:
            return self.digits(digits)
        return ", ".join(self.figure(pair) for pair in re.findall("..", digits))

    def lead_in(self, before: str, spoken: str) -> str:
        found = spoken.startswith(("est", "ouest")) and _ELIDES.search(before[-5:])
        if not found:
            return before
        elided = _ELIDED[found[1].lower()]
        return before[: -len(found[0])] + (elided if found[1].islower() else elided.capitalize())

    def price(self, whole: str, cents: int, cent: Noun) -> str:
        return f"{whole} {self.cardinal(cents)}" if cents > 9 else super().price(whole, cents, cent)

    def fraction_of(
        self, whole: int, top: int, bottom: int, counted: Noun, context: MatchContext
    ) -> str:
        if bottom == 2 and not whole:
            return f"{self.agreeing(1, counted, context)} demi-{counted.one}"
        return super().fraction_of(whole, top, bottom, counted, context)

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:  # noqa: ARG002
        spoken = self.count(Amount(hour), self.units["h"]) if hour else "minuit"
        return f"{spoken} {self.agreeing(minute, self.units['min'], None)}" if minute else spoken


LANGUAGE = French
