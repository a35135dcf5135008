import pytest

from wyoming_pockettts.errors import LimitError, RequestError, SettingsError
from wyoming_pockettts.text.lexicon import MAX_RESULT_CHARS, Lexicon, rules_of
from wyoming_pockettts.text.lexicon_file import MAX_PATTERNS


@pytest.fixture
def lexicon(tmp_path):
    return Lexicon(tmp_path / "lexicon.txt")


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("Hue = hyoo", "HUE, hue's hues, light.hue_lamp", "hyoo, hyoo's hues, light.hyoo_lamp"),
        ("US = you ess", "Tell us, US.", "Tell us, you ess."),
        ("polish = pollish\nPolish = pole ish", "Polish polish", "pole ish pollish"),
        ("new = noo\nNew  York = the city", "new york, new", "the city, noo"),
        ("a = b\nb = a", "a b", "b a"),
        ("C++ = see plus plus\n★ = stars", "C++11, 5★", "see plus plus 11, 5 stars"),
        ("O'Neil = oh neel", "O’Neil", "oh neel"),
        ("Zoe\u0308 = zo ee", "Zoë", "zo ee"),
        ("小米 = shao mi", "打开小米灯", "打开shao mi灯"),
        ("um =", "So um yes", "So  yes"),
        ('"Nest" = "nest hub"  # the display', "Nest", "nest hub"),
        ("\\#1 = first\na\\=b = same\nC# = see sharp", "#1 a=b C#", "first same see sharp"),
        (r"/\bRm (\d+)/ = room \1", "Rm 12, rm 3", "room 12, rm 3"),
        (r"/(?P<n>\d)x(y)?/i = \g<n> times\2", "2X", "2 times"),
        ("/a/b=c/ = d", "a/b=c", "d"),
        ("/x*/ = y", "axb", "ayb"),
        ("b = c\n/a/ = b", "a", "c"),
    ],
)
def test_entries(lexicon, source, text, expected):
    lexicon.write(source)
    assert lexicon.problems() == []
    assert lexicon.apply(text, "en") == expected


def test_the_most_specific_language_wins(lexicon):
    lexicon.write("[pt-BR]\na = brazil\n[pt, DE]\na = two\n/b/ = c\n[all]\na = any")
    said = {code: lexicon.apply("a b", code) for code in ("pt_BR", "pt", "de-AT", "en")}
    assert said == {"pt_BR": "brazil c", "pt": "two c", "de-AT": "two c", "en": "any b"}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("just words", "no = sign"),
        ("= nothing", "no word"),
        ("/a(/ = b", "not valid"),
        ("/a = b", "/pattern/"),
        ("/a/g = b", "/pattern/"),
        (r"/a/ = \1", "no group 1"),
        ("/(?R)/ = b", "not valid"),
        ("/(?x)a{9 9 9 9}/ = b", "verbose"),
        ("/((a{999}){999}){999}/ = b", "repeats"),
        ("/" + "(" * 40 + "a" + ")+" * 40 + "/ = b", "repeats"),
        ("/a{99999999999999999999}/ = b", "repeats"),
        ("a " * 25 + "= b", "over 24 words"),
        ("a = " + "b" * 500, "over 500"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_works(lexicon, line, reason):
    lexicon.write(f"# Mine\none = 1\n{line}\ntwo = 2")
    assert lexicon.apply("one two", "en") == "1 2"
    (problem,) = lexicon.problems()
    assert problem.line == 3
    assert reason in str(problem)


def test_lines_under_a_bad_heading_reach_no_language(lexicon):
    lexicon.write("[en]\na = 1\n[German]\nb = 2\n[en]\nc = 3")
    assert lexicon.apply("a b c", "en") == "1 b 3"
    assert "Line 3 of the lexicon is not used. It is not a language" in lexicon.problems()[0].cause


def test_a_newer_version_is_refused_whole(lexicon):
    lexicon.write("a = b\n[version 2]\nc = d")
    assert lexicon.apply("a c", "en") == "a c"
    assert "version 2" in lexicon.problems()[0].cause


def test_patterns_stop_loading_when_their_time_is_up(lexicon, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.text.lexicon_file.COMPILE_SECONDS", -1)
    lexicon.write("/a/ = b\nc = d")
    assert lexicon.apply("a c", "en") == "a d"
    assert "too long to load" in lexicon.problems()[0].cause


def test_too_many_patterns(lexicon):
    lexicon.write("".join(f"/^{n}$/ = ok\n" for n in range(MAX_PATTERNS + 1)))
    (problem,) = lexicon.problems()
    assert (problem.line, "is full" in problem.cause) == (MAX_PATTERNS + 1, True)


@pytest.mark.parametrize(
    ("line", "reason"), [("/(a|aa)+$/ = x", "takes too long"), ("/a/ = " + "b" * 99, "too long")]
)
def test_a_runaway_pattern_is_switched_off(lexicon, line, reason):
    lexicon.write(f"{line}\n/!/ = ?\nok = fine")
    assert lexicon.apply("a" * 80 + "! ok", "en") == "a" * 80 + "? fine"
    (problem,) = lexicon.problems()
    assert problem.line == 1
    assert reason in problem.cause
    assert lexicon.apply("a", "en") == "a"


def test_many_slow_patterns_share_one_budget(lexicon):
    lexicon.write("/(a|aa)+$/ = x\n" * 200 + "ok = fine")
    assert lexicon.apply("a" * 80 + "! ok", "en").endswith("! fine")
    assert 1 <= len(lexicon.problems()) < 60  # The others were not run.


def test_too_many_lines(lexicon):
    lexicon.write("x\n" * 100_001)
    assert [each.cause for each in lexicon.problems()] == ["The lexicon has over 100,000 lines."]


def test_words_cannot_grow_a_sentence_without_bound(lexicon):
    lexicon.write("a = " + "b" * 400)
    assert 3000 < len(lexicon.apply("a " * 300, "en")) <= MAX_RESULT_CHARS


def test_it_follows_the_file(lexicon):
    assert lexicon.apply("a", "en") == "a"
    lexicon.path.write_text("a = one")
    assert lexicon.apply("a", "en") == "one"
    lexicon.write("a = two")
    assert (lexicon.apply("a", "en"), lexicon.read()) == ("two", "a = two\n")
    lexicon.path.unlink()
    assert lexicon.apply("a", "en") == "a"


def test_files_from_windows(lexicon):
    lexicon.path.write_bytes("[version 1]\r\nZoë = zo ee\r\n".encode("utf-8-sig"))
    assert (lexicon.apply("Zoë", "en"), lexicon.problems()) == ("zo ee", [])


def test_the_starting_text_has_a_version_and_examples_that_work(lexicon):
    start = lexicon.read()
    assert start.startswith("[version 1]\n")
    lexicon.write(start.replace("# Siobhan", "Siobhan").replace("# /", "/"))
    assert (lexicon.apply("Siobhan, Rm 2", "en"), lexicon.problems()) == ("shiv awn, room 2", [])


def test_an_unreadable_file_is_a_problem_and_speech_goes_on(lexicon):
    lexicon.path.mkdir()
    assert lexicon.apply("a", "en") == "a"
    assert "Cannot read" in lexicon.problems()[0].cause
    with pytest.raises(SettingsError, match="Cannot write"):
        lexicon.write("a = b")


def test_a_refused_write_keeps_the_old_file(lexicon):
    lexicon.write("a = b")
    with pytest.raises(LimitError, match="MiB"):
        lexicon.write("a" * (4 * 2**20 + 1))
    with pytest.raises(RequestError, match="not text"):
        lexicon.write("a = \0\ud800")
    assert lexicon.read() == "a = b\n"


def test_writing_keeps_a_link(lexicon, tmp_path):
    target = tmp_path / "shared.txt"
    lexicon.path.symlink_to(target)
    lexicon.write("a = b")
    assert target.read_text() == "a = b\n"


def test_a_line_that_is_appended_after_a_save_is_a_rule_of_its_own(lexicon):
    lexicon.write("a = one")
    with lexicon.path.open("a") as file:
        file.write("b = two\n")
    assert lexicon.apply("a b", "en") == "one two"


@pytest.mark.parametrize(
    ("source", "losers"),
    [
        ("Zoë = zo\nb = c\nZoe\u0308 = zo ee", [1]),
        ("O'Neil = one\nO’Neil = two\nO'Neil = three", [1, 2]),
        ("[en]\na = one\n[en, de]\na = two", [2]),
        ("a = same\na = same", []),
        ("a = any\n[de]\na = eins", []),
        ("[en, de]\na = two\n[en]\na = one", []),
    ],
)
def test_of_two_rules_for_one_word_the_one_that_loses_is_named(lexicon, source, losers):
    lexicon.write(source)
    assert [problem.line for problem in lexicon.problems()] == losers
    last = rules_of(source)[-1].line
    assert all(problem.reason.startswith(f"Line {last} ") for problem in lexicon.problems())


def test_only_a_change_of_the_rules_changes_the_mark(lexicon):
    marks = []
    for source in ("", "# Mine", "a = b", "\n\na=b # Mine", "a = c", "[de]\na = c", "/a/ = c"):
        lexicon.write(source)
        lexicon.problems()
        marks.append(lexicon.mark)
    assert [marks.index(mark) for mark in marks] == [0, 0, 2, 2, 4, 5, 6]
