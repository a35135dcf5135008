import asyncio
import json

import pytest
from wyoming_pockettts.listening.precision import PrecisionLadder

from tests.support.commands import run_command
from tests.support.hearing import HummingModel, PitchReader, read_pitch
from tests.support.piper import voice_file
from tests.support.server import until
from tests.support.voice_files import recording
from tests.support.whisper_service import whisper_service
from wyoming_pockettts.checks.network import check_connections
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.listening.replies import Pace
from wyoming_pockettts.listening.report import Report, clips_folder
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.listening.transcriber import Transcriber
from wyoming_pockettts.listening.verification import Verification
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.voices.store.details import VoiceDetails


def without_first_word(text):
    return text.partition(" ")[2] or text


class Quantized(HummingModel):
    """Loses a word in each sentence, until it is loaded with `needed` of its three steps."""

    def __init__(self, needed, **options):
        super().__init__(**options)
        self.needed, self.steps = needed, 0

    def load(self, progress):
        says = without_first_word if self.steps < self.needed else str
        return HummingModel(says=lambda said: says(said.text), memory_bytes=self.memory_bytes)

    def precision_limit(self):
        return self.steps

    def can_lower_precision_limit(self):
        return self.steps < 3

    def lower_precision_limit(self):
        self.steps += (able := self.can_lower_precision_limit())
        return able

    def reset_precision_limit(self):
        self.steps = 0


async def verify(service, reader, in_float=None):
    def make_models(settings):
        assert settings.precision == "float"
        return [in_float]

    return await Verification(service, Transcriber(reader.uri), make_models).run()


async def is_whole(service):
    audio = await service.synthesize(Request(text="The oven is hot.", background=True))
    return read_pitch(audio.pcm) == "The oven is hot."


async def test_each_language_is_judged_and_wrong_words_are_named(settings, reader):
    english = HummingModel(says=lambda said: said.text.replace(" locked", " unlocked"))
    german = HummingModel("ton", ("de",), says=lambda _: "blah")
    others = HummingModel("ton2", ("fr",)), HummingModel("ton3", ("sv",))
    async with SpeechService(settings, [english, german, *others]) as service:
        report = await verify(service, reader)
    en, de, fr, _ = report.sections
    verdicts = [section.verdict for section in report.sections]
    assert verdicts == ["understood", "not_understood", "failed", "skipped"]
    assert not report.ok
    assert len(en.lines) == 20
    [wrong] = [line for line in en.lines if line.errors]
    assert (wrong.lost, wrong.invented) == (["locked"], ["unlocked"])
    clip = (clips_folder(settings) / wrong.clip).read_bytes()
    assert read_pitch(clip[44:]) == "The front door is unlocked."
    assert ("noise" in de.summary, len(de.lines)) == (True, 3)
    assert "does not know the language fr" in fr.summary
    assert Report.read(settings) == report


async def test_the_clips_of_a_clone_go_with_it(settings, reader):
    async with SpeechService(settings, [HummingModel()]) as service:
        await service.add_voice("oma", recording(2), VoiceDetails())
        await service.add_voice("opa", recording(2, pitch=200), VoiceDetails())
        await service.set_default_voice("oma")
        await verify(service, reader)
        for name, left in (("opa", 20), ("oma", 0)):
            await service.remove_voice(name)
            assert len(list(clips_folder(settings).iterdir())) == left


async def test_an_english_whisper_is_not_asked_for_german(settings):
    async with (
        PitchReader(model="base.en") as reader,
        SpeechService(settings, [HummingModel("ton", ("de",))]) as service,
    ):
        [section] = (await verify(service, reader)).sections
    assert (section.error_code, reader.clips) == ("listener_language", [])


async def test_the_standby_never_passes_for_the_model(make_settings, reader, monkeypatch):
    def refuse(_):
        raise ModelError("The weights are gone.")

    standby = HummingModel("standby")
    monkeypatch.setattr("wyoming_pockettts.models.pool.standby_model", lambda *_: standby)
    async with SpeechService(make_settings(), [HummingModel(before_load=refuse)]) as service:
        report = await verify(service, reader)
    assert (report.ok, reader.clips) == (False, [])
    assert "The weights are gone." in report.sections[0].summary


async def test_the_public_report_has_no_private_text(make_settings, reader):
    settings = make_settings(voice="Secret Zoe")
    reader.hears = lambda text: text.replace("garage", "secret room").replace("Secretto", "")
    async with SpeechService(settings, [HummingModel("secret-model")]) as service:
        await service.add_voice("Secret Zoe", None, VoiceDetails(base="marius"))
        settings.lexicon_file.write_text("kitchen = Secretto\n")
        report = await verify(service, reader)
    assert report.sections[0].voice == "Secret Zoe"
    public = json.dumps(report.public()).lower()
    assert '"lost": ["garage"], "invented": 2' in public
    assert '"lost": ["kitchen"]' in public
    assert "secret" not in public
    assert "127.0.0.1" not in public


async def test_precision_steps_down_as_far_as_words_are_lost(settings, reader):
    model, exact = Quantized(needed=2), HummingModel()
    async with SpeechService(settings, [model]) as service:
        assert not await is_whole(service)
        [section] = (await verify(service, reader, exact)).sections
        assert (section.precision, model.steps, exact.closes) == ("lowered", 2, 1)
        assert not any(line.errors for line in section.lines)
        assert await is_whole(service)
        [section] = (await verify(service, reader, exact)).sections
    assert (section.precision, model.steps, exact.loads) == ("not_compared", 2, 1)


@pytest.mark.parametrize("lucky", [False, True])
async def test_precision_stays_if_float_is_no_better_or_only_lucky(settings, reader, lucky):
    def says(utterance):
        is_first_attempt = len(exact.utterances) < 12
        return utterance.text if lucky and is_first_attempt else without_first_word(utterance.text)

    model, exact = Quantized(needed=1), HummingModel(says=says)
    async with SpeechService(settings, [model]) as service:
        [section] = (await verify(service, reader, exact)).sections
    assert (section.precision, model.steps) == ("same_as_float", 0)


async def test_float_is_not_loaded_past_the_memory_budget(make_settings, reader):
    model, exact = Quantized(needed=1, memory_bytes=150 * 2**20), HummingModel()
    async with SpeechService(make_settings(memory_budget_mb=500), [model]) as service:
        [section] = (await verify(service, reader, exact)).sections
    assert (section.precision, exact.loads) == ("no_memory", 0)
    assert "--memory-budget-mb" in section.precision_note


async def test_a_running_server_follows_a_step_that_another_process_stored(settings):
    model, pace = Quantized(needed=1), Pace(quiet_seconds=0.01, round_seconds=0.01)
    async with SpeechService(settings, [model]) as service, Listening(service, pace):
        assert not await is_whole(service)
        async with service.pool.use(model) as old:
            model.lower_precision_limit()
        await until(lambda: old.engine.closes)
        assert await is_whole(service)


def test_pocket_has_a_ladder(settings, pocket_folder):
    model = find_model(str(pocket_folder), settings)
    assert isinstance(model, PrecisionLadder)
    assert model.lower_precision_limit()
    assert model.precision_limit() == 1


def test_the_command_says_what_it_lacks(tmp_path):
    assert "--listener tcp://HOST:PORT" in run_command("verify", "--data-dir", tmp_path).err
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


async def test_doctor_asks_the_listener_for_the_language(make_settings, reader):
    for language, status in (("de", "ok"), ("fr", "warn")):
        settings = make_settings(listener=reader.uri, language=language)
        findings = await check_connections(settings, running=True)
        assert [each.status for each in findings if each.check == "listener"] == [status]
