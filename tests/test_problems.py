"""The list of problems, and how an error is worded."""

from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.problems import MAX_PER_SUBJECT, Problems


def test_an_error_ends_by_saying_where_its_setting_is():
    error = ModelError("The hub refuses.", "Give a token.", setting="hf_token")
    assert str(error) == "The hub refuses. Give a token. The setting is --hf-token."
    assert str(ModelError("The hub refuses.")) == "The hub refuses."


def test_a_problem_is_logged_and_signalled_once_and_keeps_its_age(caplog):
    problems, changes = Problems(), []
    problems.changed.add(lambda: changes.append([each.cause for each in problems]))
    for cause in ("It is gone.", "It is gone.", "It refuses."):
        problems.report("broker", SettingsError(cause, "Start it."))
        if len(changes) == 1:
            [first] = problems
    assert problems.of("broker")[0].since == first.since
    problems.clear("broker")
    problems.clear("broker")
    assert changes == [["It is gone."], ["It refuses."], []]
    assert caplog.text.count("It is gone. Start it.") == 1


def test_replacing_clears_only_that_subject_and_has_a_limit():
    problems = Problems()
    problems.report("model", ModelError("Broken."), "english")
    problems.report("voices", ModelError("Broken."), "old")
    problems.replace("voices", {f"v{n:03}": ModelError("Too short.") for n in range(100)})
    names = [problem.name for problem in problems]
    assert names == ["english", *(f"v{n:03}" for n in range(MAX_PER_SUBJECT))]


def test_a_failing_callback_stops_no_other():
    problems, called = Problems(), []
    problems.changed.add(lambda: 1 / 0)
    with problems.changed.added(lambda: called.append(True)):
        problems.report("model", ModelError("Broken."))
    problems.clear("model")
    assert called == [True]
