import pytest

from tests.text.fuzzing import segment
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import CLAUSE_GAP, NO_GAP, PARAGRAPH_GAP, SENTENCE_GAP
from wyoming_pockettts.text.sentences.splitter import MAX_SENTENCE_CHARS


def texts(segments):
    return [found.text for found in segments]


# ÷ marks where a sentence ends.
SENTENCES = {
    "en": [
        "The door is open. ÷Close it? ÷Yes! ÷Done.",
        "No. ÷I live in a live-work flat.",
        "No. ÷Kitchen lights are off.",
        "Take bus No. 5 at noon.",
        "Dr. Lee is at 5 Elm St. today.",
        "She lives at 5 Elm St. ÷The door is red.",
        "We meet at St. Mary's with Mr. and Mrs. Smith.",
        "It is by J. K. Rowling and J. A. Smith.",
        "He lives at 12 Old Oak Dr. ÷The bus stops there.",
        "Let me check.÷The light is on.÷It's warm in Home.Office at a.example/b.The",
        "Go to 12 N. Maple Road at 7 a.m. ÷Keep left.",
        "Use plan B. ÷Then wait.",
        "The lamp draws 60 W. ÷Heating is off.",
        "It is 21.5 °C. ÷Humidity is 40%. ÷3 windows are open.",
        "The volume is 5. ÷Music is playing.",
        "It took 20 ms. ÷That is fast.",
        "It starts at 7 a.m. ÷The bus is late.",
        "It starts at 7 a.m. Monday in the U.S. Embassy.",
        "Bring fruit, e.g. Granny Smith apples, pears, etc. ÷Bread is here.",
        "It is due on Jan. 5 and takes approx. 20 minutes.",
        "See https://example.com/a.b?c=1. ÷It has version 1.12.3. ÷Mail me@example.org now.",
        "The light is on. ÷sensor.living_room is unavailable. ÷iPhone is home.",
        "the light is on. ÷the door is shut.",
        '"Stop!" she said. ÷"Why?" ÷He left (at last). ÷(It rained.) ÷Fine.',
        "Well... maybe. ÷Wait… ÷What?! ÷Nothing.",
    ],
    "de": [
        "Der Müll kommt am 3. Mai. ÷Stell ihn raus.",
        "Es sind 19,4 Grad. ÷Das ist warm.",
        "Nimm z. B. Äpfel oder z.B. Birnen, d. h. Obst.",
        "Es dauert ca. 20 Min. ÷Danach ist Pause.",
        "Mach 20 Min. Pause bei Dr. Müller in Zimmer Nr. 5.",
        "Die Lautstärke ist 5. ÷Fenster sind offen.",
        "Der Termin ist am 3. ÷Danach hast du frei.",
        "Heute ist Peters 40. Geburtstag im 2. Obergeschoss.",
        "Das ist der 2. Alarm vom 3. bis 5. Juni.",
        "Wir kommen am 24.12. um 18 Uhr oder am 3. 5. 2026.",
        "Das Haus ist von 1998. ÷Fenster und Dach sind neu.",
        "Geh zu Dr. med. Weber in die Hauptstr. 5. ÷Die Wfl. 80 stimmt.",
        "Heute spielt: 1. FC Köln.",
        "Es kostet 30 Tsd. Euro mit 1 Msp. Salz.",
        "2. Waschgang läuft.",
        "3. Mai ist ein Sonntag.",
        "Er sagte: „Komm her.“ ÷Dann ging er.",
    ],
    "fr": [
        "M. Dupont arrive à 7h30. ÷Il fait 21,5 °C.",
        "Prenez p. ex. Marie ou le Dr. Martin. ÷C'est tout.",
        "Il reste 5 min. ÷Ensuite, c'est prêt.",
        "J.-P. Martin est là. ÷Ouvrez.",
    ],
    "es": [
        "La Sra. García llega hoy. ÷¿Abro la puerta? ÷¡Claro!",
        "Quedan aprox. 5 minutos. ÷Son las 14:30.",
        "Vive en EE. UU. desde 2020. ÷Vuelve mañana.",
    ],
    "it": [
        "Il dott. Rossi è qui. ÷Hai percorso 12.480 km. ÷È tutto.",
        "Mele, pere ecc. ÷Poi basta.",
    ],
    "pt": ["O Sr. Silva mora na Av. Paulista. ÷Custa R$ 25,50. ÷É caro."],
    "nl": ["Neem bijv. 3 eieren, o.a. voor dhr. Jansen. ÷Het is 18,5 °C. ÷'s Avonds regent het."],
    "zh": ["你好。÷门开了！÷他说：「好。」÷温度是21.5度。"],
    "hi": ["दरवाज़ा खुला है। ÷बत्ती बंद है।"],
}


@pytest.mark.parametrize(
    ("language", "marked"), [(code, text) for code, cases in SENTENCES.items() for text in cases]
)
def test_sentence_ends(language, marked):
    text = marked.replace("÷", "")
    expected = [sentence.strip() for sentence in marked.split("÷")]
    assert texts(segment([text], language)) == expected
    assert texts(segment(text, language)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kitchen: on\nHall: off", ["Kitchen: on.", "Hall: off"]),
        ("Shopping\n2 eggs\n3 apples", ["Shopping 2 eggs, 3 apples"]),
        ("Buy:\n2 eggs\nmilk\n3 apples", ["Buy: 2 eggs.", "milk.", "3 apples"]),
        ("It feels like\n-5 °C. You owe\n$5.", ["It feels like -5 °C.", "You owe $5."]),
        ("Hall 21\n300 W", ["Hall 21, 300 W"]),
        ("It feels like\n21\n°C.", ["It feels like 21 °C."]),
        ("The count is\n5. Call room no.\n12.", ["The count is 5.", "Call room no. 12."]),
        ("The temperature is\n  21\n  degrees.", ["The temperature is 21 degrees."]),
        ("The door is\n\n  open\n\n.", ["The door is open."]),
        ("I spoke to\r\nJohn and Dr.\rLee,\nMary too.", ["I spoke to John and Dr. Lee, Mary too."]),
        (
            "Open:\nfront door\n\ngarage\nIt is 9.\nGo\nnow",
            ["Open:", "front door.", "garage.", "It is 9.", "Go now"],
        ),
        ("Washer done \\n Empty it.\\nThanks", ["Washer done.", "Empty it.", "Thanks"]),
        ("Bonjour ! Il est là ?", ["Bonjour!", "Il est là?"]),
        ("It ended 3 : 1 today", ["It ended 3 : 1 today"]),
        ("1\u202f000 steps", ["1\u202f000 steps"]),
        (" \n... !", []),
    ],
)
def test_lines_and_spaces(text, expected):
    assert texts(segment([text])) == expected


def test_gaps_follow_the_layout():
    found = segment(["One. Two.\nThree.\n\nFour\n\nFive."])
    assert [s.gap for s in found] == [NO_GAP, SENTENCE_GAP, SENTENCE_GAP, *[PARAGRAPH_GAP] * 2]


def test_a_sentence_goes_out_with_the_first_letter_of_the_next():
    segmenter = Segmenter("en")
    assert segmenter.feed("It is locked. ") == []
    assert texts(segmenter.feed("T")) == ["It is locked."]


def test_only_a_long_first_clause_goes_early():
    clause = "According to the forecast that came in earlier this morning for your area,"
    found = segment([f"{clause} it will rain, and then clear. {clause} it will not."])
    assert texts(found) == [clause, "it will rain, and then clear.", f"{clause} it will not."]
    assert found[1].gap == CLAUSE_GAP
    assert texts(Segmenter("en").feed(f"{clause} it ")) == [clause]


@pytest.mark.parametrize("end", ["on May 3, 2026 at noon.", "this week, too."])
def test_no_early_cut_in_a_date_or_before_a_last_word(end):
    text = f"The recycling and the garden waste are both going to be collected {end}"
    assert texts(segment([text])) == [text]


@pytest.mark.parametrize(
    "text",
    ["It is locked.", "Really?", "**Done!**", "It is 21 °C.", "It is 21. ", "Lights:\n", "好。"],
)
def test_a_stall_releases_a_finished_sentence_once(text):
    segmenter = Segmenter("en")
    assert segmenter.feed(text) == []
    assert texts(segmenter.stalled()) == [text.strip("* \n")]
    assert segmenter.stalled() == []
    assert texts(segmenter.feed(" Next.") + segmenter.finish()) == ["Next."]


@pytest.mark.parametrize(
    ("language", "start", "rest"),
    [
        ("en", "It is 19.", "4 degrees."),
        ("de", "Es sind 19,", "4 Grad."),
        ("de", "Er kommt am 3. ", "Mai."),
        ("en", "Ask Dr.", " Lee."),
        ("en", "Ask J. ", "Smith."),
        ("en", "Go to www.", "example.com."),
        ("en", "Go to https://example.", "com/a."),
        ("en", "The door is", " open."),
    ],
)
def test_a_stall_keeps_an_unfinished_sentence(language, start, rest):
    segmenter = Segmenter(language)
    assert segmenter.feed(start) + segmenter.stalled() + segmenter.feed(rest) == []
    assert texts(segmenter.finish()) == [start + rest]


def test_an_endless_word_is_cut_and_kept():
    found = texts(segment(["a" * 2000]))
    assert max(map(len, found)) == MAX_SENTENCE_CHARS
    assert "".join(found) == "a" * 2000


def test_an_endless_sentence_is_cut_between_words_but_not_after_a_number():
    text = "add 20 grams " * 300
    found = segment([text])
    assert " ".join(texts(found)) == text.strip()
    assert len(found) > 6
    assert not any(s.text.endswith("20") or s.gap for s in found)
