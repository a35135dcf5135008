"""Spanish. Mexico and its neighbours say "punto" for the decimal mark."""

import re

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

from .romance import Romance, is_marked_first

_POINT_REGIONS = words("MX US GT HN NI SV PA DO PR PE 419")


class Spanish(Romance):
    """See `Language` and `Romance` for what each table is."""

    code = "es"
    clock_words = "horas|hrs|hs"

    terms = table("""
        and=y; or=o; to=a; between=entre; per=por; at=a las; minus=menos; decimal=coma; of=de
        version=versión; version_point=punto; number=número; out_of=de; over=sobre; by=por; score=a
        squared=al cuadrado; cubed=al cubo
        ratio=a; root=raíz cuadrada de; factorial=factorial
    """)
    symbols = table("""
        &=y; +=más; ==igual a; <=menor que; >=mayor que; @=arroba; ×=por; ÷=entre; ±=más o menos
        ≤=menor o igual que; ≥=mayor o igual que; ≠=distinto de; ≈=aproximadamente; →=a; §=sección
        ∞=infinito; ^=elevado a; .=punto; /=barra; :=dos puntos; -=guion; _=guion bajo
        ?=interrogación; #=almohadilla; %=por ciento; *=asterisco; !=exclamación; ,=coma
        ↑=sube; ↓=baja
    """)
    compass = table("""
        N=norte; E=este; S=sur; O=oeste; NE=noreste; SE=sureste; SO=suroeste; NO=noroeste
    """)
    compass_letters = table("W=O")
    wordlike_points = words("NO SE")
    weather = table("""
        clearnight=despejado; cloudy=nublado; exceptional=excepcional; fog=niebla; hail=granizo
        lightning=tormenta; lightningrainy=tormenta con lluvia; partlycloudy=parcialmente nublado
        pouring=lluvia intensa; rainy=lluvioso; snowy=nevado; snowyrainy=aguanieve; sunny=soleado
        windy=ventoso; windyvariant=ventoso y nublado
    """)
    months = series("""
        enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    """)
    short_months = series("ene feb mar abr may jun jul ago sep,sept oct nov dic")
    short_weekdays = table("""
        lun=lunes; mar=martes; mié=miércoles; jue=jueves; vie=viernes; sáb=sábado; dom=domingo
    """)
    titles = table("""
        Sr.=señor; Sra.=señora; Srta.=señorita; Sres.=señores; Dr.=doctor; Dra.=doctora; Dña.=doña
        Prof.=profesor; Lic.=licenciado; Ing.=ingeniero; Sta.=Santa; Sto.=Santo; av. avda.=avenida
        p.ej.=por ejemplo; c/=calle; tel. tfno.=teléfono; núm.=número; pág.=página; vs.=contra
        Sras.=señoras; Dres.=doctores; Profa.=profesora; Gral.=general; Arq.=arquitecto
        pza.=plaza; ctra.=carretera; blvd.=bulevar; apdo.=apartado; cía.=compañía
    """)
    short_forms = table("""
        etc. etc=etcétera; aprox.=aproximadamente; ud. Vd.=usted; uds.=ustedes; ej.=ejemplo
        EE.UU.=Estados Unidos; máx.=máximo; mín.=mínimo; dpto. depto.=departamento; dcha.=derecha
        izq. izda.=izquierda; temp.=temperatura; aprox=aproximadamente; pdte.=pendiente
        hab.=habitantes; a.C.=antes de Cristo; d.C.=después de Cristo; EEUU=Estados Unidos
    """)
    number_titles = table("n° nº n.º n.° no.=número; p.=página; cap.=capítulo")
    base_units = nouns("""
        %=por ciento; ‰=por mil; °=grado(s); °C=grado(s) Celsius; °F=grado(s) Fahrenheit; K=kelvin
        W=vatio(s); Wh=vatio(s) hora; VA=voltamperio(s); var=voltamperio(s) reactivo(s)
        varh=voltamperio(s) reactivo(s) hora; BTU=B T U; J=julio(s); cal=caloría(s):f
        thm=termia(s):f; A=amperio(s); Ah=amperio(s) hora; V=voltio(s); Ω=ohmio(s); s=segundo(s)
        min=minuto(s); h=hora(s):f; d=día(s); w=semana(s):f; mo=mes(es); y=año(s); m=metro(s)
        km=kilómetro(s); cm=centímetro(s); mm=milímetro(s); μm=micrómetro(s); nm=nanómetro(s)
        in=pulgada(s):f; ft=pie(s); yd=yarda(s):f; mi=milla(s):f; nmi=milla(s) náutica(s):f
        Hz=hercio(s); Pa=pascal(es); bar=bar(es); mmHg=milímetro(s) de mercurio
        inHg=pulgada(s) de mercurio:f; inH2O=pulgada(s) de agua:f; psi=P S I; atm=atmósfera(s):f
        dB=decibelio(s); dBA=decibelio(s) A; dBm=decibelio(s) milivatio
        CCF=centenar(es) de pies cúbicos; MCF=millar(es) de pies cúbicos; L=litro(s)
        gal=galón|galones; floz=onza(s) líquida(s):f; ac=acre(s); ha=hectárea(s):f; g=gramo(s)
        t=tonelada(s):f; oz=onza(s):f; lb=libra(s):f; st=stone(s); S=siemens; lx=lux
        lm=lumen|lúmenes; rpm=revolución por minuto|revoluciones por minuto:f
        bpm=latido(s) por minuto; ppm=parte(s) por millón:f; ppb=parte(s) por mil millones:f
        mol=mol(es); Bq=becquerel(es); Ci=curio(s); Sv=sievert(s); kn=nudo(s); Bft=Beaufort
        bit=bit(s); B=byte(s); ¢=centavo(s); ct cts=céntimo(s); x=vez|veces:f; ud. uds.=unidad(es):f
        Wp=vatio(s) pico; cda cda. cdas cdas.=cucharada(s):f
        cdta cdta. cdtas cdtas. cdita. cditas.=cucharadita(s):f
        ★=estrella(s):f
    """)
    unit_spellings = table("min.=min; seg seg.=s; hs=h; gr=g; F=°F; C=°C")
    prefixes = table("m=mili")
    powers = nouns("²={} cuadrado(s); ²f={} cuadrada(s); ³={} cúbico(s); ³f={} cúbica(s)")
    currencies = nouns("""
        USD=dólar(es); EUR=euro(s); GBP=libra(s):f; JPY=yen(es); INR=rupia(s):f; BRL=real(es)
        CHF=franco(s); MXN=peso(s); RUB=rublo(s); BTC=bitcóin|bitcoines; PLN=esloti(s)
        SEK=corona(s):f; KRW=won(es); CNY=yuan(es)
    """)
    cents = nouns("*=centavo(s); EUR CHF=céntimo(s); GBP=penique(s)")
    thousands = words("k K mil")
    price_scales = nouns("m MM mill. mill mln=millón|millones; B bn=mil millones")
    scales = nouns("M millón millones=millón|millones")
    parts = nouns("2=medio(s); 3=tercio(s); 16=dieciseisavo(s); 100=centésimo(s); 1000=milésimo(s)")
    half = table("m=medio; f=media")

    wordlike_units = words("in y ha mi")
    function_words = words("""
        a al como con de del desde e el en entre es está están era fue ha han hasta hay hoy la las
        lo los más menos no o para pero por que se sin sobre son su tiene u un una y ya ahora ayer
        mañana sigue queda encendido apagado abierto cerrado activado fuera afuera dentro
        anoche contra ante tras frente gracias esta este
    """)

    articles = words("el la del al tu su mi")
    neutral_adjectives = words("mil gran grandes posible posibles simple")

    def __init__(self, region: str = "") -> None:
        super().__init__(region)
        if region in _POINT_REGIONS:
            self.decimal_mark = "."
            self.terms = {**self.terms, "decimal": "punto"}
        if region in {"MX", "AR", "CO", "CL", "UY"}:
            self.currency_codes = {**self.currency_codes, "$": "MXN"}

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule(
                "d",
                r"(?<![\w,.-])(?P<number>\d{1,3})\.?(?P<mark>[º°ªᵃ])(?![CF]\b)",
                self.marked_ordinal,
            ),
            Rule("d", r"(\d{1,3})\.?(er|ᵉʳ|e?r[oa]|[dtmvn][oa]|[oa])\b", self._suffixed_ordinal),
            Rule("d", r"(?:(?<=\b[Ll]a )1|(?<=\b[Ll]as )21)(?![\w:º°ª]|[.,]\d| h\b)", self._hour),
        )

    def _hour(self, context: MatchContext) -> str | None:
        if context.follows_name or context.beside(Meaning.LABEL):
            return None  # the channel La 1
        return self.agreeing(int(context[0]), self.units["h"], context)

    def _suffixed_ordinal(self, context: MatchContext) -> str:
        if context[2].endswith("a"):
            return self.ordinal(int(context[1]), "f")
        return self.masculine_ordinal(int(context[1]), before_noun=context[2] in {"er", "ᵉʳ"})

    def singular(self, word: str) -> str:
        word = re.sub("ones$", "ón", re.sub("ces$", "z", word))
        word = {"imágenes": "imagen", "órdenes": "orden", "sartenes": "sartén"}.get(word, word)
        return re.sub(r"(?<=[aeiou][dlnry])es$|s$", "", word)

    def part(self, bottom: int) -> Noun:
        if bottom <= 10:
            return super().part(bottom)
        name = self.cardinal(bottom).replace(" y ", "i").replace(" ", "").removesuffix("a") + "avo"
        return Noun(name, f"{name}s")

    def masculine_ordinal(self, number: int, *, before_noun: bool) -> str:
        spoken = self.ordinal(number)
        return re.sub(r"(primer|tercer)o$", r"\1", spoken) if before_noun else spoken

    def agreeing(self, number: int, counted: Noun, context: MatchContext | None) -> str:
        spoken = super().agreeing(number, counted, context)
        if counted.gender != "f":
            return spoken
        # CLDR leaves the hundreds of thousands masculine.
        millions, mark, rest = spoken.rpartition("llones ")
        return (
            millions
            + mark
            + (rest if rest.endswith("llones") else rest.replace("ientos", "ientas"))
        )

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:  # noqa: ARG002
        return self.cardinal(number) if number > 10 else self.ordinal(number, gender)

    def price(self, whole: str, cents: int, cent: Noun) -> str:
        return f"{whole} con {self.count(Amount(cents), cent)}"

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:
        spoken = self.agreeing(hour, self.units["h"], None)
        if minute:
            return f"{spoken} y {self.cardinal(minute)}"
        return spoken if twelve_hour or 0 < hour <= 12 else f"{spoken} horas"

    def at_time(self, hour: int) -> str:
        return "a la" if hour == 1 else "a las"

    def day(self, day: int, context: MatchContext | None) -> str:
        says_first = self.region not in {"", "ES"} or is_marked_first(context)
        return super().day(day, context) if says_first else self.cardinal(day)


LANGUAGE = Spanish
