import pytest

from wyoming_pockettts.text.normalize import LANGUAGES, normalize

# Every unit in homeassistant/const.py of Home Assistant 2026.12, but for those written as words.
UNITS = [
    *"""
    mVA VA kVA mW W kW MW GW TW BTU/h mvar var kvar J kJ MJ GJ mWh Wh kWh MWh GWh TWh cal kcal Mcal
    Gcal thm varh kvarh kWh/100km Wh/km mi/kWh km/kWh μA mA A μV mV V kV MV ° € $ ¢ °C °F K μs ms s
    min h d w m y mm cm km in ft yd mi nmi mHz Hz kHz MHz GHz mPa Pa hPa kPa bar cbar mbar mmHg inHg
    inH₂O psi atm dB dBA dBm ft³ CCF MCF m³ L mL gal m³/h m³/min m³/s ft³/min L/h L/min L/s gal/h
    gal/min gal/d mL/s m² cm² km² mm² in² ft² yd² mi² ac ha g kg mg μg oz lb st S/cm μS/cm mS/cm lx
    rpm W/m² BTU/(h⋅ft²) in/d in/h mm/d mm/h g/m³ mg/m³ μg/m³ μg/ft³ ppm ppb % mg/dL mmol/L Bq/m³
    pCi/L ft/s in/s m/min m/s km/h kn mph mm/s bit kbit Mbit Gbit B kB MB GB TB PB EB ZB YB KiB MiB
    GiB TiB PiB EiB ZiB YiB bit/s kbit/s Mbit/s Gbit/s B/s kB/s MB/s GB/s KiB/s MiB/s GiB/s
    """.split(),  # noqa: SIM905
    "fl. oz.",
]
SAID_AS_WRITTEN = {"bar", "var", "bit"}


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_unit_of_home_assistant_has_a_name_of_its_own(language):
    number = normalize("7", language)
    names = {unit: normalize(f"7 {unit}", language).removeprefix(number) for unit in UNITS}
    for unit, name in names.items():
        assert name.startswith(" "), unit
        assert all(c.isalpha() or c in " -'." for c in name), unit
        if unit not in SAID_AS_WRITTEN:
            assert not set(unit.split("/")) & set(name.split()) - SAID_AS_WRITTEN - {"A"}, unit
    assert len(set(names.values())) == len(UNITS)


@pytest.mark.parametrize(
    ("language", "text", "spoken"),
    [
        ("en", "1 ft³/min", "one cubic foot per minute"),
        ("en", "2 µS/cm", "two microsiemens per centimeter"),
        ("de", "2 mm²", "zwei Quadratmillimeter"),
        ("de", "1 GWh", "eine Gigawattstunde"),
        ("fr", "2 MiB/s", "deux mébioctets par seconde"),
        ("es", "200 in²", "doscientas pulgadas cuadradas"),
        ("it", "2 m³/h", "due metri cubi all'ora"),
        ("pt", "2 kcal", "duas quilocalorias"),
        ("nl", "2 km²", "twee vierkante kilometer"),
    ],
)
def test_prefixes_powers_and_rates_combine(language, text, spoken):
    assert normalize(text, language) == spoken
