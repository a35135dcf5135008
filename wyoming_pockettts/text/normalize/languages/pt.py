"""Portuguese. Without a region it is Brazilian; "pt-PT" has Portugal's words."""

import re
from dataclasses import replace

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.rules.measures import has_unit
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

from .romance import Romance, is_marked_first

_TELL_TIME = words("é são era eram será serão seria seriam da até marca marcava")
_MINUTES = re.compile(r" (?:e (?:[0-5]?\d(?![.,]?\d)|meia|um quarto|pouco)|menos \d\d?|às \d\d?)")
_OF_DAY = re.compile(r" (?:(?:e \w+ )?da (?:manhã|tarde|noite|madrugada)|em ponto)")
_MORE_ORDINALS = re.compile(r"(?:(?:,| e| ou| a| à) (?:n?a )?\d\.?ª){1,5}")


class Portuguese(Romance):
    """See `Language` and `Romance` for what each table is."""

    code = "pt"
    clock_words = "horas|hrs|hs"

    terms = table("""
        and=e; or=ou; to=a; between=entre; per=por; at=às; minus=menos; decimal=vírgula; of=de
        version=versão; version_point=ponto; number=número; out_of=de; over=por; by=por; score=a
        squared=ao quadrado; cubed=ao cubo
        ratio=para; root=raiz quadrada de; factorial=fatorial
    """)
    symbols = table("""
        &=e; +=mais; ==igual a; <=menor que; >=maior que; @=arroba; ×=vezes; ÷=dividido por
        ±=mais ou menos; ≤=menor ou igual a; ≥=maior ou igual a; ≠=diferente de; ≈=cerca de; →=para
        §=parágrafo; ∞=infinito; ^=elevado a; .=ponto; /=barra; :=dois pontos; -=hífen
        _=sublinhado; ?=interrogação; #=cardinal; %=por cento; *=asterisco; !=exclamação; ,=vírgula
        ↑=sobe; ↓=desce
    """)
    compass = table("""
        N=norte; E=leste; S=sul; O=oeste; NE=nordeste; SE=sudeste; SO=sudoeste; NO=noroeste
    """)
    compass_letters = table("W=O; L=E")
    wordlike_points = words("NO SE")
    weather = table("""
        clearnight=céu limpo; cloudy=nublado; exceptional=excepcional; fog=nevoeiro; hail=granizo
        lightning=trovoada; lightningrainy=trovoada com chuva; partlycloudy=parcialmente nublado
        pouring=chuva forte; rainy=chuvoso; snowy=neve; snowyrainy=chuva com neve
        sunny=ensolarado; windy=ventoso; windyvariant=ventoso e nublado
    """)
    months = series("""
        janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro
    """)
    short_months = series("jan fev mar abr mai jun jul ago set out nov dez")
    short_weekdays = table("""
        seg=segunda-feira; ter=terça-feira; qua=quarta-feira; qui=quinta-feira; sex=sexta-feira
        sáb=sábado; dom=domingo
    """)
    titles = table("""
        Sr.=senhor; Sra.=senhora; Srta.=senhorita; Dr.=doutor; Dra.=doutora; Prof.=professor
        Profa.=professora; Eng.=engenheiro; Sta.=Santa; Sto.=Santo; av.=avenida; p.ex.=por exemplo
        tel.=telefone; pág.=página; núm.=número; vs.=contra; p/=para; c/=com; s/=sem
        Srs.=senhores; Enga.=engenheira; Pe.=padre; Dep.=deputado; trav.=travessa; rod.=rodovia
        pça.=praça; estr.=estrada; Exmo.=excelentíssimo
    """)
    short_forms = table("""
        etc. etc=et cetera; aprox.=aproximadamente; ex.=exemplo; máx.=máximo; mín.=mínimo
        apto.=apartamento; temp.=temperatura; obs.=observação; qtd. qtde.=quantidade
        a.C.=antes de Cristo; d.C.=depois de Cristo; depto.=departamento; hab.=habitantes
    """)
    number_titles = table("""
        n° nº n.º n.° n.=número; p.=página; cap.=capítulo; ap. apto=apartamento; r.=rua
    """)
    base_units = nouns("""
        %=por cento; ‰=por mil; °=grau(s); °C=grau(s) Celsius; °F=grau(s) Fahrenheit; K=kelvin
        W=watt(s); Wh=watt(s)-hora; VA=volt-ampere(s); var=volt-ampere(s) reativo(s)
        varh=volt-ampere(s) reativo(s)-hora; BTU=B T U; J=joule(s); cal=caloria(s):f; thm=therm(s)
        A=ampere(s); Ah=ampere(s)-hora; V=volt(s); Ω=ohm(s); s=segundo(s); ms=milissegundo(s)
        μs=microssegundo(s); min=minuto(s); h=hora(s):f; d=dia(s); w=semana(s):f; mo=mês|meses
        y=ano(s); m=metro(s); km=quilômetro(s); cm=centímetro(s); mm=milímetro(s); μm=micrômetro(s)
        in=polegada(s):f; ft=pé(s); yd=jarda(s):f; mi=milha(s):f; nmi=milha(s) náutica(s):f
        Hz=hertz; Pa=pascal|pascais; bar=bar; mbar=milibar(es); mmHg=milímetro(s) de mercúrio
        inHg=polegada(s) de mercúrio:f; inH2O=polegada(s) de água:f; psi=P S I; atm=atmosfera(s):f
        dB=decibel|decibéis; dBA=decibel A|decibéis A; dBm=decibel-miliwatt|decibéis-miliwatt
        CCF=centena(s) de pés cúbicos:f; MCF=milhar(es) de pés cúbicos; L=litro(s)
        gal=galão|galões; floz=onça(s) líquida(s):f; ac=acre(s); ha=hectare(s); g=grama(s)
        t=tonelada(s):f; oz=onça(s):f; lb=libra(s):f; st=stone(s); S=siemens; lx=lux
        lm=lúmen|lúmens; rpm=rotação por minuto|rotações por minuto:f; bpm=batimento(s) por minuto
        ppm=parte(s) por milhão:f; ppb=parte(s) por bilhão:f; mol=mol(s); Bq=becquerel|becqueréis
        Ci=curie(s); Sv=sievert(s); kn=nó(s); Bft=Beaufort; bit=bit(s); B=byte(s); ¢=centavo(s)
        x=vez(es):f; Wp=watt(s)-pico; col.=colher(es):f; xíc.=xícara(s):f; un. unid.=unidade(s):f
        ★=estrela(s):f
    """)
    unit_spellings = table("min.=min; seg seg.=s; hs=h; gr=g; F=°F; C=°C")
    prefixes = table("m=mili; k=quilo")
    powers = nouns("²={} quadrado(s); ²f={} quadrada(s); ³={} cúbico(s); ³f={} cúbica(s)")
    currencies = nouns("""
        USD=dólar(es); EUR=euro(s); GBP=libra(s):f; JPY=iene(s); INR=rupia(s):f; BRL=real|reais
        CHF=franco(s); MXN=peso(s); RUB=rublo(s); BTC=bitcoin(s); PLN=zlóti(s); SEK=coroa(s):f
        KRW=won(s); CNY=yuan(s)
    """)
    cents = nouns("*=centavo(s); EUR=cêntimo(s); GBP=péni|pence")
    thousands = words("k K mil")
    price_scales = nouns(
        "M mi Mi MM mln=milhão|milhões; B bn Bi=bilhão|bilhões; T tri=trilhão|trilhões"
    )
    scales = nouns("milhão milhões=milhão|milhões; bi bilhão bilhões=bilhão|bilhões")
    parts = nouns("2=meio(s); 3=terço(s); 100=centésimo(s); 1000=milésimo(s)")
    half = table("m=meio; f=meia")

    wordlike_units = words("in")
    function_words = words("""
        a à ao aos as às até com como da das de do dos e é em entre era está estão foi há hoje já
        mais mas menos na nas no nos não o os ou para pela pelo por que se sem são sobre tem um uma
        agora amanhã ontem ainda fica continua lá fora contra após
    """)

    articles = words("o a do da no na ao à pelo pela seu sua")
    neutral_adjectives = words("mil grande grandes possível possíveis simples")

    def __init__(self, region: str = "") -> None:
        super().__init__(region)
        if region == "PT":
            self.base_units = {**self.base_units, **nouns("km=quilómetro(s); μm=micrómetro(s)")}
        elif region == "BR":
            self.cents = nouns("*=centavo(s)")

    def rules(self) -> tuple[Rule, ...]:
        pattern = r"(?<![\w,.-])(?P<number>\d{1,3})\.?(?P<mark>[º°ªᵃ]|[oa]\b)(?![CF]\b)"
        return (
            Rule("d", r"(?<![\w,.])([2-6])\.?[ªa](s?)(?:[- ]?(feiras?|f)\b|\b)", self._weekday),
            Rule("d", pattern, self.marked_ordinal),
            Rule("d", r"(?<![\w.,])(?:[12]|2[12])(?![\w:º°ª/]|[.,]\d| ?h\b)", self._hour),
            # Without the article it may be an initial.
            Rule("w", r"(?:(?<=\b[NnDd]a )|(?<=\bpela )|(?<=\b[aà] ))R\.(?= \w)", lambda _: "rua"),
        )

    def _hour(self, context: MatchContext) -> str | None:
        """An hour is feminine, though the word is not said: são duas e dez."""
        is_told = context.before_hedge in _TELL_TIME and _MINUTES.match(context.right)
        if (
            context.previous in {"à", "às", "as", "das", "pelas"}
            or is_told
            or _OF_DAY.match(context.right)
        ):
            is_measure = is_told and has_unit(replace(context, end=context.end + is_told.end()))
            if not is_measure:
                return self.agreeing(int(context[0]), self.units["h"], context)
        return None

    def _weekday(self, context: MatchContext) -> str | None:
        """The days from 2ª to 6ª. An ordinal has a noun, or stands in a series with one."""
        if not context[3]:
            last = replace(context)
            last.take(_MORE_ORDINALS)
            noun = self.counted(last)
            has_noun = (noun and noun.gender == "f") or re.search(r"\b[17-9]ª", context.left)
            is_ranked = context.near(Meaning.RANK) > context.near(Meaning.DATE)
            in_series = last.end > context.end or re.search(r"\dª", context.left)
            is_alone = context.previous in {"", "a", "minha", "sua"} and context.right in ".!?"
            if (
                has_noun
                or is_ranked
                or (is_alone and not in_series)
                or context.beside(Meaning.DESIGNATION)
            ):
                return None
        name = self.weekdays[int(context[1]) - 2].removesuffix("-feira") + context[2]
        return f"{name}-feira{context[2]}" if context[3] else name

    def noun_form(self, amount: Amount, unit: Noun, context: MatchContext | None) -> str:
        # 1,2 milhão, unless the text itself says "milhões".
        written = context.match.string[context.match.end() : context.end] if context else ""
        is_scale = unit.one.endswith("lhão") and unit.many not in written
        return (
            unit.one if is_scale and amount.whole == 1 else super().noun_form(amount, unit, context)
        )

    def singular(self, word: str) -> str:
        word = re.sub("(?:ões|ães)$", "ão", re.sub("ns$", "m", word))
        return re.sub(r"(?<=z)es$|(?<=[eo]r)(?<!árvor)es$|s$", "", word)

    def part(self, bottom: int) -> Noun:
        name = f"{self.cardinal(bottom)} avos"
        return super().part(bottom) if bottom <= 10 else Noun(name, name)

    def cardinal(self, number: int) -> str:
        if self.region == "PT" and 10**9 <= number < 10**12:
            # CLDR's rules repeat the word "milhões" here.
            millions, rest = divmod(number, 10**6)
            return (
                f"{self.cardinal(millions)} milhões {self.cardinal(rest) if rest else ''}".strip()
            )
        return super().cardinal(number)

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:  # noqa: ARG002
        return self.cardinal(number) if number > 10 else self.ordinal(number, gender)

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:
        hours = self.units["h"]
        spoken = self.agreeing(hour, hours, None)
        if minute:
            return f"{spoken} e {self.cardinal(minute)}"
        return spoken if twelve_hour else self.count(Amount(hour), hours)

    def at_time(self, hour: int) -> str:
        return "à" if hour < 2 else "às"

    def day(self, day: int, context: MatchContext | None) -> str:
        says_first = self.region != "PT" or is_marked_first(context)
        return super().day(day, context) if says_first else self.cardinal(day)


LANGUAGE = Portuguese
