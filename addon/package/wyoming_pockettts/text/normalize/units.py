"""Unit and currency symbols, and how a language's few base words combine into all of them."""

from collections.abc import Mapping

from .vocabulary import Noun, table, words

_PREFIXED = table("""
    W=m k M G T; Wh=m k M G T; VA=m k; var=m k; varh=k; J=k M G; cal=k M G; A=μ m; Ah=m; V=μ m k M
    s=n μ m; m=n μ m c k; Hz=m k M G; Pa=m h k M; bar=c m; L=m c d h; g=μ m k; S=μ m; mol=μ m
    Wp=k M; Ω=k M; Ci=p; Sv=n μ m; bit=k M G; B=k M G T P E Z Y Ki Mi Gi Ti Pi Ei Zi Yi
""")
_PREFIXES = table("""
    p=pico; n=nano; μ=micro; m=milli; c=centi; d=deci; h=hecto; k=kilo; M=mega; G=giga; T=tera
    P=peta; E=exa; Z=zetta; Y=yotta; Ki=kibi; Mi=mebi; Gi=gibi; Ti=tebi; Pi=pebi; Ei=exbi
    Zi=zebi; Yi=yobi
""")
_LENGTHS = words("mm cm m km in ft yd mi")
_SPELLINGS = table("""
    ºC °c=°C; ºF °f=°F; º deg=°; l ltr=L; ml=mL; cl=cL; dl=dL; hl=hL; KB=kB; Kb kb=kbit
    Mb=Mbit; Gb=Gbit
    kwh KWh KWH Kwh kW·h=kWh; KW kw=kW; Km KM=km; Kg KG kgs=kg; lbs=lb; ug mcg=μg; uS=μS
    hpa=hPa; db=dB; dB(A)=dBA; Btu=BTU; PSI=psi; RPM=rpm; PPM=ppm; mins=min; sec secs=s; hr hrs=h
    yr yrs=y; wk wks=w; kt kts=kn; ghz Ghz=GHz; mhz Mhz=MHz; ×=x; sqm qm=m²; sqft=ft²; MPH=mph
""")
_RATES = table("""
    mph=mi/h; kph kmh=km/h; bps=bit/s; kbps Kbps=kbit/s; Mbps=Mbit/s; Gbps=Gbit/s; gpm=gal/min
    cfm CFM=ft³/min; mpg=mi/gal
""")

# These are read as units even where no number stands before them.
UNMISTAKABLE = words("""
    kWh MWh Wh kW hPa km kg mph kph km/h km/u m/s μg/m³ mg/m³ m² m³ °C °F ºC ºF mbar mmHg dBm mAh
    Mbps Mbit/s W/m²
""")

CURRENCY_SIGNS = table("""
    €=EUR; $ US$=USD; £=GBP; ¥=JPY; ₹=INR; R$=BRL; C$ CA$=CAD; A$ AU$=AUD; MX$=MXN; ₽=RUB; ₿=BTC
    zł=PLN; kr=SEK; ₩=KRW
""")
# Currencies that have another's name.
CURRENCY_KIN = table("CAD AUD NZD=USD; ARS COP CLP=MXN; NOK DKK CZK=SEK")


def all_units(
    given: Mapping[str, Noun], prefixes: Mapping[str, str], powers: Mapping[str, Noun], per: str
) -> dict[str, Noun]:
    """Every unit symbol with its name. What the language has `given` wins over what is derived."""
    units = dict(given)
    for symbol, allowed in _PREFIXED.items():
        base = given[symbol]
        for prefix in allowed.split():
            start = prefixes.get(prefix, _PREFIXES[prefix])
            one, many = (_like(name, start + name.lower()) for name in (base.one, base.many))
            units.setdefault(prefix + symbol, Noun(one, many, base.gender))
    for symbol in _LENGTHS:
        base = units[symbol]
        for power, digit in ("²2", "³3"):
            form = powers.get(power + base.gender, powers[power])
            one, many = form.one.format(base.one.lower()), form.many.format(base.many.lower())
            units[symbol + power] = units[symbol + digit] = Noun(one, many, base.gender)
    for symbol, rate in _RATES.items():
        top, bottom = (units[part] for part in rate.split("/"))
        tail = f"{per} {bottom.one}"
        units.setdefault(symbol, Noun(f"{top.one} {tail}", f"{top.many} {tail}", top.gender))
    for spelling, symbol in _SPELLINGS.items():
        units.setdefault(spelling, units[symbol])
    spaced = {"° C": "°C", "° F": "°F", "fl. oz": "floz", "fl oz": "floz", "sq ft": "ft²"}
    spaced |= {"deg C": "°C", "deg F": "°F", "sq m": "m²", "cu ft": "ft³"}
    spaced |= {"degrees C": "°C", "degrees F": "°F"}
    return units | {spelling: units[symbol] for spelling, symbol in spaced.items()}


def _like(model: str, word: str) -> str:
    return word.capitalize() if model[0].isupper() else word
