"""Nothing is lost or done unasked when voices are added, replaced and deleted."""

import asyncio
import threading

import numpy as np
import pytest

from tests.support.piper import install_voice, speech
from tests.support.server import open_parts, running, until
from tests.support.tone import ToneModel
from tests.support.voice_files import audio_file, recording
from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.errors import ModelError, NotFoundError, VoiceError
from wyoming_pockettts.settings.upgrade import upgrade_data_folder
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.store.library import VoiceDetails, VoiceLibrary

NONE = VoiceDetails()
RATE = 24000
TIME = np.arange(5 * RATE) / RATE
SENTENCE = "The washing is done, and the door is locked. Tomorrow will be sunny."


def music(length):
    """Plucked chords, three a second."""
    random, time, sound = np.random.default_rng(0), np.arange(length) / RATE, np.zeros(length)
    for start in range(0, length, RATE // 3):
        since = time[: min(RATE, length - start)]
        for pitch in random.choice([196, 220, 262, 294, 330, 392, 440], 3):
            note = sum(np.sin(2 * np.pi * pitch * k * since) / k**1.5 for k in range(1, 5))
            sound[start : start + RATE] += note * np.exp(-4 * since)
    return sound


def at(decibels, sound):
    return sound / sound.std() * 10 ** (decibels / 20)


NO_SPEECH = {
    "hiss": at(-48, np.random.default_rng(0).normal(size=len(TIME))),
    "hum": at(-25, sum(np.sin(2 * np.pi * 50 * k * TIME) / k for k in range(1, 8))),
    "music": at(-20, music(len(TIME))),
}


@pytest.mark.parametrize("kind", NO_SPEECH)
async def test_a_sample_without_speech_is_refused_but_a_stored_one_opens(parts, settings, kind):
    sample = audio_file(NO_SPEECH[kind])
    with pytest.raises(VoiceError, match="no speech"):
        await parts.editor.add("new", sample, NONE)
    (settings.voices_folder / "old.wav").write_bytes(sample)
    assert (await parts.voices.find("old")).stored
    assert [voice.name for voice in parts.library.scan()] == ["old"]


async def test_music_behind_or_before_the_speech_is_warned_of(parts):
    spoken = at(-20, speech(SENTENCE))
    hiss = at(-55, np.random.default_rng(0).normal(size=len(spoken)))
    samples = {
        "clean": spoken + hiss,
        "faint": spoken / 20,
        "behind": spoken + at(-29, music(len(spoken))),
        "before": np.concatenate([NO_SPEECH["music"], spoken]),
    }
    added = [await parts.editor.add(name, audio_file(samples[name]), NONE) for name in samples]
    assert [voice.name for voice in added if "music" in str(voice.warnings)] == ["behind", "before"]


async def test_a_client_that_leaves_during_cloning_stores_nothing(make_settings, tone):
    cloning, release = threading.Event(), threading.Event()
    tone.prepare = lambda source: source.sample and (cloning.set(), release.wait())
    settings = make_settings(http="127.0.0.1:0")
    async with running(settings, [tone]) as app:
        body = (
            b'--b\r\nContent-Disposition: form-data; name="name"\r\n\r\nOma\r\n--b\r\n'
            b'Content-Disposition: form-data; name="audio_sample"; filename="a"\r\n\r\n'
            b"%b\r\n--b--\r\n" % recording()
        )
        _, writer = await asyncio.open_connection("127.0.0.1", app.http_port)
        writer.write(
            b"POST /v1/audio/voices HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n%b" % (len(body), body)
        )
        try:
            await until(cloning.is_set)
            writer.close()
            # The recording goes at once, which also ends the process that clones it.
            await until(lambda: not list(settings.voices_folder.iterdir()))
        finally:
            release.set()
        assert app.speech.library.scan() == []


async def test_a_new_recording_keeps_the_voices_details(parts):
    old = VoiceDetails(description="Granny", speed=0.8, language="en", transcript="Hello.")
    await parts.editor.add("Oma", recording(), old)
    new = recording(kind="FLAC", pitch=200)
    voice = await parts.editor.add("Oma", new, VoiceDetails(language=None, volume=2), replace=True)
    assert voice.details.given() == {"description": "Granny", "speed": 0.8, "volume": 2}
    assert voice.source.sample.read_bytes() == new


async def test_a_deleted_voice_is_no_longer_the_default(service, parts, settings):
    await parts.editor.add("Oma", recording(), NONE)
    await parts.voices.set_default("Oma")
    async with open_parts(settings, [ToneModel()], warm=False) as command:
        await command.editor.remove("oma")
    async with service.speak(Request(text="Hello.")) as spoken:
        assert (spoken.voice.name, spoken.notices) == ("alba", [])
    await parts.editor.add("Oma", recording(pitch=200), NONE)
    assert (await parts.voices.find()).name == "alba"


async def test_a_variant_of_the_default_is_not_the_default(parts):
    await parts.editor.add("a calm one", None, VoiceDetails(base="alba", speed=0.8))
    assert (await parts.voices.find()).name == "alba"


async def test_a_clone_named_like_a_preset_leaves_the_preset_alone(parts):
    await parts.editor.add("night", None, VoiceDetails(base="alba", speed=0.8))
    clone = await parts.editor.add("Alba", recording(), NONE)
    assert (await parts.voices.find("night")).source == VoiceSource(preset="alba")
    assert (await parts.voices.find()).source == VoiceSource(preset="alba")
    assert (await parts.editor.add("hers", None, VoiceDetails(base="Alba"))).source == clone.source
    with pytest.raises(NotFoundError):
        await parts.editor.remove("alba")
    with pytest.raises(VoiceError, match="too like"):
        await parts.editor.add("alba", None, VoiceDetails(base="alba"), replace=True)
    await parts.editor.remove("hers")
    await parts.editor.remove("Alba")
    assert [voice.name for voice in parts.library.scan()] == ["night"]


@pytest.mark.parametrize(
    ("file", "details"),
    [(recording(), NONE), (None, VoiceDetails(base="alba"))],
    ids=["clone", "variant"],
)
async def test_a_presets_very_name_is_refused(parts, file, details):
    for name in ("marius", "anna"):  # One that is served, and one that is only published.
        with pytest.raises(VoiceError, match="comes with a model"):
            await parts.editor.add(name, file, details, replace=True)
    assert parts.library.scan() == []


async def test_a_preset_may_be_restyled_but_not_made_another_voice(parts):
    await parts.editor.add("marius", None, VoiceDetails(base="marius", speed=0.8))
    with pytest.raises(VoiceError, match="comes with a model"):
        await parts.editor.update("marius", VoiceDetails(base="alba"))
    with pytest.raises(VoiceError, match="comes with a model"):
        await parts.editor.add("marius", recording(), NONE, replace=True)
    assert (await parts.voices.find("marius")).source == VoiceSource(preset="marius")


def put(settings, name):
    settings.voices_folder.mkdir(parents=True, exist_ok=True)
    (file := settings.voices_folder / f"{name}.wav").write_bytes(recording())
    return VoiceSource(sample=file)


async def test_a_file_with_a_presets_name_is_listed_beside_it(settings, tone):
    clone = put(settings, "alba")
    for _ in range(2):
        async with open_parts(settings, [tone]) as parts:
            await parts.editor.add("night", None, VoiceDetails(base="alba"), replace=True)
            assert (await parts.voices.find("alba (own)")).source == clone
            for name in (None, "alba", "night"):
                assert (await parts.voices.find(name)).source == VoiceSource(preset="alba")
        (settings.data_dir / "instance-id").write_text("It has run, but it is no old release.")
    async with open_parts(settings, [tone]) as parts:
        changed = await parts.editor.update("alba (own)", VoiceDetails(speed=2))
        assert (changed.source, changed.details.speed) == (clone, 2)
        with pytest.raises(NotFoundError):
            await parts.editor.remove("alba")
        await parts.editor.remove("alba (own)")
        assert [voice.name for voice in parts.library.scan()] == ["night"]


async def test_a_first_voice_takes_no_presets_name_after_a_restart(settings, tone):
    async with open_parts(settings, [tone]) as parts:
        await parts.voices.refresh()
    (settings.data_dir / "instance-id").write_text("It has run, but it is no old release.")
    clone = put(settings, "alba")
    async with open_parts(settings, [tone]) as parts:
        assert (await parts.voices.find("alba (own)")).source == clone
        assert (await parts.voices.find()).source == VoiceSource(preset="alba")


# The second is all that Home Assistant's backup of the add-on may hold.
@pytest.mark.parametrize("trace", ["instance-id", "upgraded.json"])
async def test_a_voice_keeps_the_presets_name_that_an_earlier_release_gave_it(
    settings, tone, trace
):
    clone = put(settings, "marius")
    (settings.data_dir / trace).write_text('{"version": 1, "places": []}')
    upgrade_data_folder(settings)
    for _ in range(2):
        async with open_parts(settings, [tone]) as parts:
            assert (await parts.voices.find("marius")).source == clone
    put(settings, "alba")
    async with open_parts(settings, [tone]) as parts:
        assert (await parts.voices.find("alba")).source == VoiceSource(preset="alba")
        await parts.editor.add("marius", recording(pitch=200), NONE, replace=True)
        await parts.editor.add("night", None, VoiceDetails(base="marius"))
        with pytest.raises(VoiceError, match="base of 'night'"):
            await parts.editor.remove("marius")
        await parts.editor.remove("night")
        await parts.editor.remove("marius")
        assert parts.library.free_name("marius") == "marius (own)"


@pytest.mark.parametrize(("file", "asked"), [("marius", "marius"), ("Oma", None)])
async def test_no_preset_stands_in_while_the_voices_are_checked_after_an_upgrade(
    make_settings, tone, monkeypatch, file, asked
):
    settings = make_settings(voice=None if asked else file)
    clone = put(settings, file)
    (settings.data_dir / "instance-id").write_text("of 1.1.0")
    monkeypatch.setattr(VoiceCatalog, "_check_new_files", lambda _: asyncio.Event().wait())
    async with open_parts(settings, [tone], warm=False) as parts:
        await parts.voices.refresh()
        assert (await parts.voices.find(asked)).source == clone


async def test_a_first_start_that_was_cut_short_does_not_pass_for_an_earlier_release(
    settings, tone
):
    clone = put(settings, "alba")
    upgrade_data_folder(settings)
    (settings.data_dir / "instance-id").write_text("abcdef")
    async with open_parts(settings, [tone]) as parts:
        assert (await parts.voices.find("alba (own)")).source == clone


async def test_a_model_that_is_added_takes_no_stored_voices_name(settings, tone):
    clone = put(settings, "serena")
    for models in ([tone], [tone, ToneModel("other", voices=("serena",))]):
        async with open_parts(settings, models) as parts:
            assert (await parts.voices.find("serena")).source == clone


async def test_a_clone_for_a_language_that_cannot_clone_is_refused(settings, tone):
    german = ToneModel("german", ("de",), voices=("juergen",))
    german.refusal = lambda source: VoiceError("It needs a token.") if source.sample else None
    async with open_parts(settings, [tone, german]) as parts:
        with pytest.raises(VoiceError, match=r"german cannot .* needs a token"):
            await parts.editor.add("Oma", recording(), VoiceDetails(language="de"))
        assert parts.library.scan() == []


async def test_variants_can_be_made_while_the_standby_speaks(make_settings):
    def fail(_):
        raise ModelError("The hub is down.")

    settings = make_settings(standby=True)
    install_voice(settings)
    VoiceLibrary(settings).add("Oma", recording(), NONE)
    async with open_parts(settings, [ToneModel(before_load=fail)], warm=False) as parts:
        for base in ("alba", "Oma"):
            await parts.editor.add(f"slow {base}", None, VoiceDetails(base=base, speed=0.5))
        async with parts.service.speak(Request(text="Hello.", voice="slow Oma")) as spoken:
            assert (spoken.voice.model, spoken.voice.details.speed) == (
                "en_US-ljspeech-medium",
                0.5,
            )
