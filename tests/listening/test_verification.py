import asyncio
import json

import pytest

from tests.listening.conftest import sources_of
from tests.support.commands import run_command
from tests.support.hearing import HummingModel, PitchReader, read_pitch
from tests.support.piper import voice_file
from tests.support.server import open_parts
from tests.support.voice_files import recording
from tests.support.whisper_service import whisper_service
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.listening.transcriber import Transcriber
from wyoming_pockettts.listening.verification import Report, Verification, clips_folder
from wyoming_pockettts.voices.store.details import VoiceDetails


async def verify(parts, reader):
    return await Verification(sources_of(parts), Transcriber(reader.uri)).run()


async def test_each_language_is_judged_and_wrong_words_are_named(settings, reader):
    english = HummingModel(says=lambda said: said.text.replace(" locked", " unlocked"))
    german = HummingModel("ton", ("de",), says=lambda _: "blah")
    others = HummingModel("ton2", ("fr",)), HummingModel("ton3", ("sv",))
    async with open_parts(settings, [english, german, *others]) as parts:
        report = await verify(parts, reader)
    en, de, fr, _ = report.sections
    verdicts = [section.verdict for section in report.sections]
    assert verdicts == ["understood", "not_understood", "failed", "skipped"]
    assert not report.ok
    assert len(en.lines) == 12
    [wrong] = [line for line in en.lines if line.errors]
    assert (wrong.lost, wrong.invented) == (["locked"], ["unlocked"])
    clip = (clips_folder(settings) / wrong.clip).read_bytes()
    assert read_pitch(clip[44:]) == "The front door is unlocked."
    assert ("noise" in de.cure, len(de.lines)) == (True, 3)
    assert "does not know the language fr" in fr.summary
    assert Report.read(settings) == report


async def test_the_clips_of_a_clone_go_with_it(settings, reader):
    async with open_parts(settings, [HummingModel()]) as parts:
        await parts.editor.add("oma", recording(2), VoiceDetails())
        await parts.editor.add("opa", recording(2, pitch=200), VoiceDetails())
        await parts.voices.set_default("oma")
        await verify(parts, reader)
        for name, left in (("opa", 12), ("oma", 0)):
            await parts.editor.remove(name)
            assert len(list(clips_folder(settings).iterdir())) == left


async def test_an_english_whisper_is_not_asked_for_german(settings):
    async with (
        PitchReader(model="base.en") as reader,
        open_parts(settings, [HummingModel("ton", ("de",))]) as parts,
    ):
        [section] = (await verify(parts, reader)).sections
    assert (section.error_code, reader.clips) == ("listener_language", [])


async def test_the_standby_never_passes_for_the_model(make_settings, reader, monkeypatch):
    def refuse(_):
        raise ModelError("The weights are gone.")

    standby = HummingModel("standby", voices=("standby",))
    monkeypatch.setattr("wyoming_pockettts.models.pool.standby_model", lambda *_: standby)
    async with open_parts(make_settings(standby=True), [HummingModel(before_load=refuse)]) as parts:
        report = await verify(parts, reader)
    assert (report.ok, reader.clips) == (False, [])
    assert "The weights are gone." in report.sections[0].summary


async def test_the_public_report_has_no_private_text(make_settings, reader):
    settings = make_settings(voice="Secret Zoe")
    reader.hears = lambda text: text.replace("garage", "secret room").replace("Secretto", "")
    async with open_parts(settings, [HummingModel("secret-model")]) as parts:
        await parts.editor.add("Secret Zoe", None, VoiceDetails(base="marius"))
        settings.lexicon_file.write_text("kitchen = Secretto\n")
        report = await verify(parts, reader)
    assert report.sections[0].voice == "Secret Zoe"
    public = json.dumps(report.public()).lower()
    assert '"lost": ["garage"], "invented": 2' in public
    assert '"lost": ["kitchen"]' in public
    assert "secret" not in public
    assert "127.0.0.1" not in public


@pytest.mark.parametrize(("precision", "setting"), [("auto", "precision"), ("float", None)])
async def test_lost_words_are_met_with_what_to_set(make_settings, reader, precision, setting):
    model = HummingModel(says=lambda said: said.text.partition(" ")[2])
    model.kind = "pocket"
    async with open_parts(make_settings(precision=precision, standby=False), [model]) as parts:
        [section] = (await verify(parts, reader)).sections
    assert (section.setting, "float" in section.cure) == (setting, bool(setting))
    assert ("--precision" in section.where, model.loads) == (bool(setting), 1)


async def test_a_check_that_fails_replaces_one_that_passed(settings, reader):
    async with open_parts(settings, [HummingModel(), HummingModel("ton", ("de",))]) as parts:
        passed = await verify(parts, reader)
        reader.fault = "error"
        await verify(parts, reader)
    failed = Report.read(settings)
    assert (passed.ok, failed.ok, failed.time > passed.time) == (True, False, True)
    assert ["Out of memory" in section.summary for section in failed.sections] == [True]


def test_the_command_says_what_it_lacks(tmp_path):
    assert (
        "tcp://HOST:PORT. The setting is --listener"
        in run_command("verify", "--data-dir", tmp_path).err
    )
    outcome = run_command("verify", "--data-dir", tmp_path, "--listener", "whisper")
    assert (outcome.status, "use tcp://HOST:PORT" in outcome.err) == (1, True)


async def test_the_real_whisper_service_passes_piper_and_fails_test_weights(
    tmp_path, pocket_folder
):
    async with whisper_service() as uri:
        command = "verify", "--listener", uri, "--data-dir", tmp_path, "--threads", 1
        spoken = await asyncio.to_thread(run_command, *command, "--model", voice_file())
        noise = "--model", pocket_folder, "--precision", "float", "--json"
        failed = await asyncio.to_thread(run_command, *command, *noise)
    assert spoken.status == 0, spoken.out + spoken.err
    assert "Speech is understood" in spoken.out
    assert (failed.status, failed.json["languages"][0]["verdict"]) == (1, "not_understood")
    assert "noise in place of speech" in failed.err


async def test_doctor_asks_the_listener_for_the_language(tmp_path):
    flags = "--data-dir", tmp_path, "--uri", "tcp://127.0.0.1:0", "--no-http", "--json"
    for languages, is_problem in ((("en",), False), (("de",), True)):
        async with PitchReader(languages) as reader:
            outcome = await asyncio.to_thread(
                run_command, "doctor", "--listener", reader.uri, *flags
            )
        assert ("listener" in [each["subject"] for each in outcome.json["problems"]]) == is_problem
