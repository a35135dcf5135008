"""English. Without a region it is American; most other regions put the day first."""

import re

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import ENGLISH_MONTHS, Language, MatchContext, Rule
from wyoming_pockettts.text.normalize.rules.measures import take_rate
from wyoming_pockettts.text.normalize.vocabulary import Noun, nouns, series, table, words

_IRREGULAR_PLURALS = words("people feet children lux")
_DETERMINERS = words("the this that my your his her our their")
_NUMBERS = words("""
    one two three four five six seven eight nine ten eleven twelve fifteen twenty dozen several
    another each every both
""")
_STREET = r"(?:St|Street|Ave|Avenue|Rd|Road|Dr|Drive|Blvd|Boulevard|Ln|Lane|Way)\b"
_MEASURES = words("cup teaspoon tablespoon pint quart tank turn")


class English(Language):
    """See `Language` for what each table is."""

    code = "en"
    decimal_mark = "."
    whole_decimals = 0
    clock_words = "o['’]clock"

    terms = table("""
        and=and; or=or; to=to; between=between; per=per; at=at; minus=minus; decimal=point
        version=version; version_point=point; number=number; out_of=out of; over=over; by=by
        score=to; squared=squared; cubed=cubed
        ratio=to; root=the square root of; factorial=factorial
    """)
    symbols = table("""
        &=and; +=plus; ==equals; <=less than; >=greater than; @=at; ×=times; ÷=divided by
        ±=plus or minus; ≤=less than or equal to; ≥=greater than or equal to; ≠=is not equal to
        ≈=about; →=to; §=section; ∞=infinity; ^=to the power of; .=dot; /=slash; :=colon; -=dash
        _=underscore; ?=question mark; #=hash; %=percent; *=star; !=exclamation mark; ,=comma
        ↑=up; ↓=down
    """)
    compass = table("""
        N=north; E=east; S=south; W=west; NE=northeast; SE=southeast; SW=southwest; NW=northwest
    """)
    weather = table("""
        partlycloudy=partly cloudy; clearnight=clear night; lightningrainy=lightning, rainy
        snowyrainy=snowy, rainy; windyvariant=windy and cloudy
    """)
    months = ENGLISH_MONTHS
    short_months = series("Jan Feb Mar Apr May Jun Jul Aug Sep,Sept Oct Nov Dec")
    short_weekdays = table("""
        Mon=Monday; Tue Tues=Tuesday; Wed=Wednesday; Thu Thur Thurs=Thursday; Fri=Friday
        Sat=Saturday; Sun=Sunday
    """)
    titles = table("""
        Dr. Dr=Doctor; Mr. Mr=Mister; Mrs. Mrs=Missus; Ms.=Miz; Prof.=Professor; Mt.=Mount
        Capt.=Captain; Sgt.=Sergeant; Lt.=Lieutenant; Rev.=Reverend; e.g. eg.=for example
        i.e.=that is; vs. vs=versus; approx. approx=approximately; incl.=including
        excl.=excluding; cf.=compare; w/=with; w/o=without; Gov.=Governor; Sen.=Senator
        Gen.=General; Col.=Colonel; Maj.=Major; Adm.=Admiral; Cpl.=Corporal; Det.=Detective
        Pres.=President; Rep.=Representative; Supt.=Superintendent; Hon.=Honorable; Fr.=Father
        Ft.=Fort; Mt=Mount; b/c=because; esp.=especially; attn.=attention; est.=estimated
    """)
    short_forms = table("""
        etc. etc=et cetera; St.=Street; Ave. Ave=Avenue; Rd. Rd=Road; Blvd. Blvd=Boulevard
        Ln.=Lane; Hwy. Hwy=Highway; Jr.=Junior; Sr.=Senior; Inc.=Incorporated; Ltd.=Limited
        Corp.=Corporation; dept.=department; appt.=appointment; avg.=average; misc.=miscellaneous
        Feb.=February; Apr.=April; Aug.=August; Sep. Sept.=September; Oct.=October
        Nov.=November; Dec.=December; Tue. Tues.=Tuesday; Thu. Thurs.=Thursday; Fri.=Friday
        N/A n/a=not available; temp.=temperature
        Pkwy. Pkwy=Parkway; Fwy. Fwy=Freeway; Expy. Expy=Expressway; Rte. Rte=Route; Ln=Lane
        Ct.=Court; Pl.=Place; Sq.=Square; Cres.=Crescent; Bldg. bldg.=building; Mtn. Mtn=Mountain
        dept=department; appt=appointment; mtg. mtg=meeting; govt. govt=government; avg=average
        qty. qty=quantity; doz.=dozen; Bros.=Brothers; Univ.=University
        Intl. Intl=International; Assn.=Association; Jr=Junior; tmrw=tomorrow; pls=please
        precip. precip=precipitation; wknd=weekend; bday=birthday; msg=message; msgs=messages
    """)
    number_titles = table("""
        no.=number; nos.=numbers; apt. apt=apartment; ext.=extension; tel.=telephone; p.=page
        pp.=pages; vol.=volume; ch.=chapter; fig.=figure; rm.=room; ca.=circa; max.=maximum
        min.=minimum; ste. ste=suite; rt.=route; ep.=episode; rm=room; ext=extension
        fl.=floor; pt.=part
    """)
    base_units = nouns("""
        %=percent; ‰=per mille; °=degree(s); °C=degree(s) Celsius; °F=degree(s) Fahrenheit
        K=kelvin; W=watt(s); Wh=watt hour(s); VA=volt ampere(s); var=var(s); varh=var hour(s)
        BTU=B T U; J=joule(s); cal=calorie(s); thm=therm(s); A=amp(s); Ah=amp hour(s); V=volt(s)
        Ω=ohm(s); s=second(s); min=minute(s); h=hour(s); d=day(s); w=week(s); mo=month(s)
        y=year(s); m=meter(s); in=inch(es); ft=foot|feet; yd=yard(s); mi=mile(s)
        nmi=nautical mile(s); Hz=hertz; Pa=pascal(s); bar=bar; mbar=millibar(s); cbar=centibar(s)
        mmHg=millimeter(s) of mercury; inHg=inch(es) of mercury; inH2O=inch(es) of water
        psi=P S I; atm=atmosphere(s); dB=decibel(s); dBA=decibel(s) A; dBm=decibel milliwatt(s)
        CCF=hundred cubic feet; MCF=thousand cubic feet; L=liter(s); gal=gallon(s)
        floz=fluid ounce(s); ac=acre(s); ha=hectare(s); g=gram(s); t=tonne(s); oz=ounce(s)
        lb=pound(s); st=stone; S=siemens; lx=lux; lm=lumen(s); rpm=revolution(s) per minute
        bpm=beat(s) per minute; ppm=part(s) per million; ppb=part(s) per billion; mol=mole(s)
        Bq=becquerel(s); Ci=curie(s); Sv=sievert(s); kn=knot(s); Bft=Beaufort; bit=bit(s)
        B=byte(s); ¢ ct=cent(s); x=time(s); tsp=teaspoon(s); tbsp Tbsp=tablespoon(s)
        qt=quart(s); hp=horsepower; fps=frame(s) per second; pcs=piece(s); Wp=watt(s) peak
        pkg pkg.=package(s)
        ★=star(s)
    """)
    unit_spellings = table("min.=min; sec.=s; hr. hrs.=h; oz.=oz; lb. lbs.=lb; ft.=ft; F=°F; C=°C")
    rates = table("ea each=each")
    powers = nouns("²=square {}; ³=cubic {}")
    currencies = nouns("""
        USD=dollar(s); EUR=euro(s); GBP=pound(s); JPY=yen; INR=rupee(s); BRL=real|reais
        CHF=Swiss franc(s); MXN=peso(s); RUB=ruble(s); BTC=bitcoin; PLN=zloty; SEK=crown(s)
        KRW=won; CNY=yuan
    """)
    cents = nouns("*=cent(s); GBP=penny|pence; INR=paisa|paise; BRL MXN=centavo(s)")
    price_scales = nouns(
        "mn mm MM mil mln mill=million; b Bn bln bil=billion; T t tn Tn trn=trillion"
    )
    scales = nouns("""
        k K thousand=thousand; m M million=million; B bn billion=billion; trillion=trillion
    """)

    function_words = words("""
        a an and are as at be been but by for from had has have he i if in is it its now of off on
        or she so than that the then there they this to today tomorrow was we were when which will
        with yes you your please again immediately right full empty done open
    """)

    def __init__(self, region: str = "") -> None:
        super().__init__(region)
        self.month_first = region in {"", "US", "CA", "PH"}

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule("d", r"(\d{1,3}(?:,\d{3})|\d{1,6})(?i:st|nd|rd|th)\b", self._ordinal),
            Rule("d", r"(\d{3})(?: ?\(([a-z])\)|(?<=401)([kK])\b)", self._plan),
            Rule("d", r"1-([89]\d\d)(?:-(\d{1,3}))?(?=-[A-Z]| number)", self._free_call),
            Rule("d", r"(?<=[a-z] )\d\d?[kK](?= (?:run|race|walk|TV|screen))", self._kilo),
            Rule("d", rf"\d{{3,5}}(?= (?:[A-Z]\w{{1,20}} ){{1,2}}{_STREET})", self._house_number),
            Rule(
                "d",
                r"""(?<!°)(?<!° )(\d)['′’](?: (?=\d\d?["″”']))?(\d\d?)(?![.,]?\d)(?:["″”]|'')?""",
                self._height,
            ),
            Rule("d", r"(\d\d?)(?:\.(\d{1,4}))?p\b", self._pence),
            Rule("d", r"(?:480|720|1080|1440|2160)p\b", self._resolution),
            Rule(
                "d",
                rf"(\d{{1,5}}) ([NSEW])\.?(?= (?:[A-Z\d]\w{{1,20}} ){{1,2}}{_STREET})",
                self._house,
            ),
            Rule("d", r"1/2(?= an? )", lambda _: "half"),
            Rule("w", r"(St|Dr)\b\.?", self._street_or_title),
        )

    def _ordinal(self, context: MatchContext) -> str:
        return self.ordinal(int(context[1].replace(",", "")))

    def _plan(self, context: MatchContext) -> str:
        """401(k)."""
        return f"{self.designation(context[1])} {(context[2] or context[3]).upper()}"

    def _free_call(self, context: MatchContext) -> str:
        digits = context[1]
        area = self.cardinal(int(digits)) if digits.endswith("00") else self.digits(digits)
        return f"one {area} {self.digits(context[2])}".rstrip()

    def _kilo(self, context: MatchContext) -> str:
        return f"{self.cardinal(int(context[0][:-1]))} K"

    def _house_number(self, context: MatchContext) -> str:
        return self.designation(context[0])

    def _pence(self, context: MatchContext) -> str:
        return self.count(Amount(int(context[1]), context[2]), self.cents["GBP"]) + take_rate(
            context
        )

    def _house(self, context: MatchContext) -> str:
        return f"{self.figure(context[1], 4)} {self.compass[context[2]].title()}"

    def _resolution(self, context: MatchContext) -> str:
        hundreds, rest = divmod(int(context[0][:-1]), 100)
        return f"{self.cardinal(hundreds)} {self.cardinal(rest)} P"

    def _height(self, context: MatchContext) -> str:
        return f"{self.cardinal(int(context[1]))} foot {self.cardinal(int(context[2]))}"

    def _street_or_title(self, context: MatchContext) -> str:
        street, title = ("Street", "Saint") if context[1] == "St" else ("Drive", "Doctor")
        if self._is_street(context):
            return street + context.full_stop()
        return title + (context.full_stop() if context.ends_text else "")

    def _is_street(self, context: MatchContext) -> bool:
        left, word = context.left, context.following
        if re.search(r"\d(?:st|nd|rd|th) $|\d (?:[A-Z]\w+ ){1,3}$|Main $", left):
            return True
        after_name = re.search(r"\w (?:[A-Z]\w+ )+$", left)
        if not word[:1].isupper():
            return context[1] == "St" or bool(re.search(r"[A-Z]\w+ $", left))
        if not after_name or context.previous.endswith("day"):
            return False
        is_place = re.search(r"\b(?:on|onto|along|down) (?:[A-Z]\w+ ){1,3}$", left)
        return context[1] == "St" or bool(is_place) or word.lower() in self.function_words

    def cardinal(self, number: int) -> str:
        rules = "spellout-numbering" if self.month_first else "spellout-numbering-verbose"
        return self.spell(number, rules)

    def designation(self, digits: str) -> str:
        """In pairs: seven forty-seven, twelve oh four."""
        if len(digits) not in {3, 4} or digits[0] == "0" or digits.endswith("000"):
            return super().designation(digits)
        hundreds, rest = divmod(int(digits), 100)
        tail = f"{'oh ' if rest < 10 else ''}{self.cardinal(rest)}" if rest else "hundred"
        return f"{self.cardinal(hundreds)} {tail}"

    def decade(self, digits: str) -> str:
        return re.sub("y$", "ie", self.year(int(digits) or 2000)) + "s"

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:  # noqa: ARG002
        return f"the {self.ordinal(number)}"

    def year(self, number: int) -> str:
        if 2000 < number < 2010:
            return self.cardinal(number)
        return self.spell(number, "spellout-numbering-year")

    def is_year(self, number: int, context: MatchContext) -> bool:
        word = context.following.lower()
        is_plural = word.endswith("s") or word in _IRREGULAR_PLURALS
        if (is_plural and word not in self.function_words) or not 1100 <= number < 2100:
            return False
        if word == "was" and not context.before(1):
            return True
        earlier = [*context.before(2), ""]
        if earlier == ["by", ""] and context.left.endswith("By "):
            return True  # In mid-sentence, "by" leads to an amount.
        if context.previous == "of" and (
            earlier[1] in self.own_month_numbers
            or Meaning.YEAR in self.evidence.meanings("before", earlier[1])
        ):
            return True
        return 1900 <= number <= 2060 or context.evidence(Meaning.YEAR) >= 1 / 4

    def noun_form(self, amount: Amount, unit: Noun, context: MatchContext | None) -> str:
        # "A 5 min timer" is a five minute timer.
        if context and context.beside(Meaning.SIZE):
            return unit.one
        if context and self.counted(context):
            # But not in "the 5 kWh used today".
            names_thing = not context.following.endswith(("ed", "ing", "left"))
            is_counted = context.previous in _NUMBERS or re.search(r"\d (?:x )?$", context.left)
            if context.previous in {"a", "an"}:
                return unit.one
            if names_thing and (context.previous in _DETERMINERS or is_counted):
                return unit.one
        if context and re.match(r"-[a-z]", context.match.string[context.match.end() :][:2]):
            return unit.one
        return super().noun_form(amount, unit, context)

    def fraction(self, top: int, bottom: int) -> str:
        part = {2: "half", 4: "quarter", 100: "hundredth"}.get(bottom) or self.ordinal(bottom)
        part = part.removeprefix("one ")
        if top > 1:
            part = "halves" if bottom == 2 else f"{part}s"
        return f"{self.cardinal(top)} {part}"

    def mixed_fraction(self, whole: int, top: int, bottom: int) -> str:
        part = re.sub(r"^one (?=[hqt])", "a ", self.fraction(top, bottom))
        return f"{self.cardinal(whole)} and {part}"

    def fraction_of(
        self,
        whole: int,
        top: int,
        bottom: int,
        counted: Noun,
        context: MatchContext,  # noqa: ARG002
    ) -> str:
        if whole:
            return f"{self.mixed_fraction(whole, top, bottom)} {counted.many}"
        unit = self.unit_names.get(counted.one)
        if counted.one not in _MEASURES and not (unit and unit.one == counted.one):
            return f"{self.fraction(top, bottom)} {counted.one}"
        article = "an" if counted.one.startswith(("a", "i", "o", "hour")) else "a"
        part = "half" if bottom == 2 else f"{self.fraction(top, bottom)} of"
        return f"{part} {article} {counted.one}"

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:
        if hour in {0, 24} and not twelve_hour:
            return f"{self.clock(12, minute)} AM" if minute else "midnight"
        if minute:
            return f"{self.cardinal(hour)} {'oh ' if minute < 10 else ''}{self.cardinal(minute)}"
        if twelve_hour:
            return self.cardinal(hour)
        return self.cardinal(hour) + (" o'clock" if hour <= 12 else " hundred")

    def date(self, day: int, month: int, year: int | None, context: MatchContext | None) -> str:
        name, written = self.months[month - 1], context[0] if context else ""
        is_named = re.search(r"[A-Za-z]{3}", written)
        if written[0].isalpha() if is_named else self.month_first:
            spoken = f"{name} {'the ' if ' the ' in written else ''}{self.ordinal(day)}"
        else:
            article = "" if context and context.previous == "the" else "the "
            spoken = f"{article}{self.ordinal(day)} of {name}"
        return spoken if year is None else f"{spoken}, {self.year(year)}"


LANGUAGE = English
