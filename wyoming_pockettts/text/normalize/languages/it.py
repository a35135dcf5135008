"""Italian. Only the number one agrees with its noun, in four forms."""

import re

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.rules.times import time_of_day
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

from .romance import Romance

_TAKES_UNO = re.compile(r"s[^aeiouàèéìòù]|[zxy]|gn|p[sn]")


class Italian(Romance):
    """See `Language` and `Romance` for what each table is."""

    code = "it"
    clock_with_h = False

    terms = table("""
        and=e; or=o; to=a; per=per; at=alle; minus=meno; decimal=virgola; of=di
        version=versione; version_point=punto; number=numero; out_of=su; over=su; by=per; score=a
        squared=al quadrato; cubed=al cubo
        ratio=a; root=radice quadrata di; factorial=fattoriale
    """)
    symbols = table("""
        &=e; +=più; ==uguale a; <=minore di; >=maggiore di; @=chiocciola; ×=per; ÷=diviso
        ±=più o meno; ≤=minore o uguale a; ≥=maggiore o uguale a; ≠=diverso da; ≈=circa; →=a
        §=paragrafo; ∞=infinito; ^=elevato a; .=punto; /=barra; :=due punti; -=trattino
        _=trattino basso; ?=punto interrogativo; #=cancelletto; %=per cento; *=asterisco
        !=punto esclamativo; ,=virgola
        ↑=in aumento; ↓=in calo
    """)
    compass = table("""
        N=nord; E=est; S=sud; O=ovest; NE=nord-est; SE=sud-est; SO=sud-ovest; NO=nord-ovest
    """)
    compass_letters = table("W=O")
    wordlike_points = words("NO SE NE SO")
    weather = table("""
        clearnight=sereno; cloudy=nuvoloso; exceptional=eccezionale; fog=nebbia; hail=grandine
        lightning=temporale; lightningrainy=temporale con pioggia; pouring=pioggia intensa
        partlycloudy=parzialmente nuvoloso; rainy=piovoso; snowy=nevoso; snowyrainy=pioggia e neve
        sunny=soleggiato; windy=ventoso; windyvariant=ventoso e nuvoloso
    """)
    months = series("""
        gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre
        dicembre
    """)
    short_months = series("gen feb mar apr mag giu lug ago set,sett ott nov dic")
    short_weekdays = table("""
        lun=lunedì; mar=martedì; mer=mercoledì; gio=giovedì; ven=venerdì; sab=sabato; dom=domenica
    """)
    titles = table("""
        sig.=signor; sig.ra=signora; sig.na=signorina; dott. dr.=dottor; dott.ssa=dottoressa
        prof.=professor; prof.ssa=professoressa; ing.=ingegner; avv.=avvocato; arch.=architetto
        p.es.=per esempio; es.=esempio; p.za p.zza=piazza; c.so=corso; v.le=viale; tel.=telefono
        pag.=pagina; cfr.=confronta; vs.=contro
        geom.=geometra; rag.=ragionier; on.=onorevole
        sigg.=signori; mons.=monsignor; p.le=piazzale; l.go=largo; fraz.=frazione; loc.=località
    """)
    short_forms = table("""
        ecc. etc.=eccetera; ca.=circa; max.=massimo; temp.=temperatura; q.b.=quanto basta
        a.C.=avanti Cristo; d.C.=dopo Cristo; app.to=appartamento; pers.=persone
    """)
    number_titles = table("""
        n. n° nº nr. num.=numero; p.=pagina; min.=minimo; cap.=capitolo; int.=interno; bin.=binario
    """)
    base_units = nouns("""
        %=per cento; ‰=per mille; °=grado|gradi; °C=grado Celsius|gradi Celsius; K=kelvin; W=watt
        °F=grado Fahrenheit|gradi Fahrenheit; Wh=wattora; kWh=chilowattora; kW=chilowatt
        VA=voltampere; var=var; varh=varora; BTU=B T U; J=joule; cal=caloria|calorie:f
        kcal=chilocaloria|chilocalorie:f; thm=therm; A=ampere; Ah=amperora; V=volt; Ω=ohm
        s=secondo|secondi; min=minuto|minuti; h=ora|ore:f; d=giorno|giorni; w=settimana|settimane:f
        mo=mese|mesi; y=anno|anni; m=metro|metri; km=chilometro|chilometri; in=pollice|pollici
        ft=piede|piedi; yd=iarda|iarde:f; mi=miglio|miglia; nmi=miglio nautico|miglia nautiche
        Hz=hertz; Pa=pascal; bar=bar; mmHg=millimetro di mercurio|millimetri di mercurio
        inHg=pollice di mercurio|pollici di mercurio; inH2O=pollice d'acqua|pollici d'acqua
        psi=P S I; atm=atmosfera|atmosfere:f; dB=decibel; dBA=decibel A; dBm=decibel milliwatt
        CCF=centinaio di piedi cubi|centinaia di piedi cubi; L=litro|litri; gal=gallone|galloni
        MCF=migliaio di piedi cubi|migliaia di piedi cubi; floz=oncia liquida|once liquide:f
        ac=acro|acri; ha=ettaro|ettari; g=grammo|grammi; kg=chilogrammo|chilogrammi
        t=tonnellata|tonnellate:f; oz=oncia|once:f; lb=libbra|libbre:f; st=stone; S=siemens; lx=lux
        lm=lumen; rpm=giro al minuto|giri al minuto; bpm=battito al minuto|battiti al minuto
        ppm=parte per milione|parti per milione:f; ppb=parte per miliardo|parti per miliardo:f
        mol=mole|moli:f; Bq=becquerel; Ci=curie; Sv=sievert; kn=nodo|nodi; Bft=Beaufort; bit=bit
        B=byte; ¢ ct=centesimo|centesimi; x=volta|volte:f; mph=miglio all'ora|miglia all'ora
        Wp=watt di picco; kWp=chilowatt di picco
        ★=stella|stelle:f
    """)
    unit_spellings = table("min.=min; sec.=s; gg=d; gr=g; mq=m²; mc=m³; F=°F; C=°C")
    prefixes = table("h=etto")
    powers = nouns("""
        ²={} quadrato|{} quadrati; ²f={} quadrata|{} quadrate; ³={} cubo|{} cubi
        ³f={} cubica|{} cubiche
    """)
    rates = table("""
        h ora=all'ora; s secondo=al secondo; min minuto=al minuto; d giorno=al giorno; mese=al mese
        anno=all'anno; settimana=alla settimana; kWh=al chilowattora; kg=al chilo; l=al litro
    """)
    currencies = nouns("""
        USD=dollaro|dollari; EUR=euro; GBP=sterlina|sterline:f; JPY=yen; INR=rupia|rupie:f; BRL=real
        CHF=franco|franchi; MXN=peso|pesos; RUB=rublo|rubli; BTC=bitcoin; PLN=zloty
        SEK=corona|corone:f; KRW=won; CNY=yuan
    """)
    cents = nouns("*=centesimo|centesimi; GBP=penny|pence")
    thousands = words("k K mila")
    price_scales = nouns("M m Mln mil mio=milione|milioni; B bn Mld mrd=miliardo|miliardi")
    scales = nouns("""
        mln milione milioni=milione|milioni; mld miliardo miliardi=miliardo|miliardi
    """)
    parts = nouns("2=mezzo|mezzi")
    half = table("m=mezzo; f=mezza")

    wordlike_units = words("in ha mi")
    function_words = words("""
        a ad al alla alle che ci come con da dal dalla dei del della delle di e è ed era fra gli ha
        hanno i il in la le lo ma nel nella non o oggi domani per più meno se si sono su sul sulla
        tra un una adesso ancora acceso spento aperto chiuso fuori
        ieri stasera stamattina stanotte contro dopo grazie
    """)

    articles = words("il lo la l del della dell al alla nel nella sul sulla dal dalla tuo tua")
    neutral_adjectives = words("grande possibile semplice breve")

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule("w", r"\b([Aa]|[Dd]a)lle (?:0?0|24):00(?!:?\d)", self._midnight),
            Rule(
                "d",
                r"(?<![\w,.-])(?P<number>\d{1,3})(?P<mark>[º°ªᵃ]|[oa]\b)(?![CF]\b)",
                self.marked_ordinal,
            ),
            Rule(
                "w",
                r"\b([Aa]l|[Dd]al|[Dd]el|)([Ll])(?:e |['’])0?1[:.]([0-5]\d)(?![:.,]?\d)",
                self._one,
            ),
        )

    def _midnight(self, context: MatchContext) -> str:
        return f"{context[1]} mezzanotte"

    def _one(self, context: MatchContext) -> str:
        """One o'clock changes its article: all'una."""
        return f"{context[1]}{context[2]}'{time_of_day(context, 1, int(context[3]), 0)}"

    def range_link(self, leading: str) -> str:
        """The word "a" needs its "da". Without one, the two ends are simply said in a row."""
        return f" {leading[1:]} " if leading in {"da", "dal", "dalle", "dai", "dalla"} else "-"

    def agreeing(self, number: int, counted: Noun, context: MatchContext | None) -> str:  # noqa: ARG002
        if number != 1:
            return self.cardinal(number)
        name = counted.one.lower()
        if counted.gender == "f":
            return "un'" if name.startswith(tuple("aeiou")) else "una"
        return "uno" if _TAKES_UNO.match(name) else "un"

    def count(self, amount: Amount, unit: Noun, context: MatchContext | None = None) -> str:
        return super().count(amount, unit, context).replace("un' ", "un'")

    def fraction_of(
        self, whole: int, top: int, bottom: int, counted: Noun, context: MatchContext
    ) -> str:
        spoken = super().fraction_of(whole, top, bottom, counted, context)
        return re.sub(r"\b(mezz|d)[ai] ora$", r"\1'ora", spoken)

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:  # noqa: ARG002
        spoken = "una" if hour == 1 else self.cardinal(hour)
        return f"{spoken} e {self.cardinal(minute)}" if minute else spoken


LANGUAGE = Italian
