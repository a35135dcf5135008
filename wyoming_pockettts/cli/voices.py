"""The `voices` command: list, add, change, remove, export, preview and design voices."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

from wyoming_pockettts.api import SpeechParts, open_alone
from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES
from wyoming_pockettts.audio.formats import FORMATS, encode
from wyoming_pockettts.cli import output
from wyoming_pockettts.cli.actions import Actions
from wyoming_pockettts.engines.base import ANY_RECORDING, Model, VoiceSource
from wyoming_pockettts.engines.registry import family_of, known_models, state_formats
from wyoming_pockettts.errors import ModelError, RequestError, SettingsError
from wyoming_pockettts.models.selection import served_models
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.store.library import VoiceDetails

# The other details are settings too, so the shared flags carry them.
_OWN_FLAGS = ("description", "licence", "transcript", "base", "design")
_DETAILS_HELP = (
    "--language, --model, --speed, --volume, --temperature and --instructions are stored as the "
    "voice's own defaults."
)
# Varied, and long enough to judge a voice by or to clone it from.
_PASSAGES = MappingProxyType(
    {
        "en": "Good morning. The rain should clear before noon, and the evening will be mild. "
        "Would you like to hear the news, or shall I just put on some quiet music?",
        "de": "Guten Morgen. Der Regen hört vor dem Mittag auf, und der Abend wird mild. "
        "Möchtest du die Nachrichten hören, oder soll ich einfach leise Musik spielen?",
        "fr": "Bonjour. La pluie devrait cesser avant midi, et la soirée sera douce. "
        "Voulez-vous écouter les nouvelles, ou préférez-vous un peu de musique calme ?",
        "es": "Buenos días. Dejará de llover antes del mediodía y la noche será templada. "
        "¿Quieres escuchar las noticias, o prefieres que ponga música tranquila?",
        "it": "Buongiorno. La pioggia dovrebbe cessare prima di mezzogiorno e la serata sarà mite. "
        "Vuoi ascoltare le notizie, o preferisci della musica tranquilla?",
        "pt": "Bom dia. A chuva deve parar antes do meio-dia, e a noite será amena. "
        "Quer ouvir as notícias, ou prefere um pouco de música tranquila?",
        "nl": "Goedemorgen. De regen houdt voor de middag op en de avond wordt zacht. "
        "Wil je het nieuws horen, of zal ik wat rustige muziek opzetten?",
    }
)


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:
    """Declare the sub-commands."""
    actions = Actions(parser, shared, _list)
    actions.add("list", _list, "Show the voices that can speak (the default).")

    summary = "Make a voice from a recording, a saved state or another voice."
    add = actions.add("add", _add, summary, _DETAILS_HELP, aliases=["clone"])
    _add_detail_flags(add, _OWN_FLAGS)
    add.add_argument(
        "words",
        nargs="*",
        metavar="[NAME] FILE",
        help="10 to 30 s of one person's speech, or a .safetensors or .pb file. "
        "With --base or --design, give only the name.",
    )
    add.add_argument("--name", help="The voice's name. Default: the file's.")
    add.add_argument("--replace", action="store_true", help="Replace a voice of that name.")

    change = actions.add("set", _set, "Change a voice's details.", _DETAILS_HELP)
    _add_detail_flags(change, _OWN_FLAGS)
    change.add_argument("name", metavar="NAME")
    change.add_argument(
        "--unset",
        action="append",
        default=[],
        choices=list(VoiceDetails.model_fields),
        metavar="DETAIL",
        help="Clear a detail, such as speed.",
    )

    remove = actions.add("remove", _remove, "Delete a voice and its recording.")
    remove.add_argument("name", metavar="NAME")

    export = actions.add(
        "export", _export, "Save a voice as its model's state, for other programs."
    )
    export.add_argument("name", metavar="NAME")
    export.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="Default: NAME.safetensors, or NAME.pb."
    )

    preview = actions.add("preview", _preview, "Speak a sample of a voice to a file.")
    preview.add_argument("name", metavar="NAME")
    preview.add_argument("--text", help="What to say. Default: a passage in the voice's language.")
    preview.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="An audio file, or - for WAV on standard output. Default: NAME-preview.wav.",
    )

    summary = "Have Qwen3 speak a described voice once, and clone that into Pocket TTS."
    design = actions.add("design", _design, summary)
    _add_detail_flags(design, ("description", "licence"))
    design.add_argument("wish", metavar="DESCRIPTION", help='Such as "a calm, low narrator".')
    design.add_argument("--name", required=True, help="The voice's name.")
    design.add_argument("--text", help="What Qwen3 says. Default: a passage in the language.")
    design.add_argument("--replace", action="store_true", help="Replace a voice of that name.")


def _add_detail_flags(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for name in names:
        help_text = VoiceDetails.model_fields[name].description
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS, metavar="TEXT", help=help_text)


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Carry out the sub-command."""
    # A sample by the standby would be mistaken for the voice.
    await args.action(args, settings.model_copy(update={"standby": False}))
    return 0


async def _list(args: argparse.Namespace, settings: Settings) -> None:
    async with _open(settings) as parts:
        await asyncio.to_thread(parts.library.scan)  # A listing would not wait for it.
        await parts.voices.refresh()
        voices = await parts.voices.listing()
        default = (await parts.voices.find()).name if voices else None
        problems = {name: str(why) for name, why in parts.voices.left_out().items()}
    if "language" in args:
        voices = [voice for voice in voices if base_language(args.language) in voice.languages]
    if output.wants_json(args):
        listed = [_as_json(voice) | {"default": voice.name == default} for voice in voices]
        output.print_json({"voices": listed, "problems": problems})
        return
    output.print_table(
        ("Name", "Language", "Model", "Kind", "Licence", "Description"),
        (
            (
                voice.name + (" (default)" if voice.name == default else ""),
                voice.languages[0],
                voice.model,
                _kind(voice),
                voice.licence,
                "" if voice.description == voice.name else voice.description,
            )
            for voice in sorted(voices, key=lambda voice: (not voice.stored, voice.model))
        ),
    )
    for name, why in problems.items():
        output.note(f"{name} is left out of the voices. {why}")


async def _add(args: argparse.Namespace, settings: Settings) -> None:
    name, source = _name_and_source(args)
    async with _open(settings) as parts:
        details = _details(args, parts)
        replaced = await _would_replace(parts, name, details, args)
        voice = await parts.editor.add(name, source, details, replace=args.replace)
    _report(args, "Replaced" if replaced else "Added", voice)


async def _set(args: argparse.Namespace, settings: Settings) -> None:
    async with _open(settings) as parts:
        details = _details(args, parts, **dict.fromkeys(args.unset))
        if not details.model_fields_set:
            raise RequestError("Say what to change, such as --speed 0.8 or --unset speed.")
        voice = await parts.editor.update(args.name, details)
    _report(args, "Changed", voice)


async def _remove(args: argparse.Namespace, settings: Settings) -> None:
    async with _open(settings) as parts:
        await parts.editor.remove(args.name)
    output.print_result(args, f"Removed {args.name}.", {"removed": args.name})


async def _export(args: argparse.Namespace, settings: Settings) -> None:
    async with _open(settings) as parts:
        voice = await parts.voices.find(args.name)
        family = family_of(parts.models[voice.model])
        suffix = family.state.suffix if family and family.state else ""
        path = args.output or Path(f"{voice.name}{suffix}")
        if suffix and path.suffix.lower() in {*state_formats(), *AUDIO_SUFFIXES} - {suffix}:
            raise RequestError(
                f"{voice.name} speaks on the model {voice.model}, which saves a voice as "
                f"{suffix}, not as {path.suffix}.",
                "Choose that ending, or another model with --model. "
                "For audio, use `voices preview`.",
            )
        await parts.editor.export(args.name, path)
    output.print_result(
        args,
        f"Wrote {path}. It fits only the model {voice.model}.",
        {"file": str(path), "voice": voice.name, "model": voice.model},
    )


async def _preview(args: argparse.Namespace, settings: Settings) -> None:
    kind = (args.output and args.output.suffix[1:].lower()) or "wav"
    if kind not in FORMATS:
        raise RequestError(f"Cannot write .{kind} files.", f"Choose from: {', '.join(FORMATS)}.")
    language = getattr(args, "language", None)
    async with _open(settings) as parts:
        voice = await parts.voices.find(args.name, language)
        text = args.text or _sample_text(language or voice.languages[0])
        given = _details(args, parts, model=None).given()
        audio = await parts.service.synthesize(Request(text=text, voice=args.name, **given))
    content = await asyncio.to_thread(encode, audio.pcm, audio.sample_rate, kind)
    path = args.output or Path(f"{voice.name}-preview.wav")
    if path == Path("-"):
        sys.stdout.buffer.write(content)
        return
    try:
        await asyncio.to_thread(write_atomically, path, content)
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}.", "See --output.") from error
    output.print_result(
        args,
        f"Wrote {path}: {audio.seconds:.1f} s of {voice.name} on the model {voice.model}.",
        {"file": str(path), "voice": voice.name, "model": voice.model, "seconds": audio.seconds},
    )


async def _design(args: argparse.Namespace, settings: Settings) -> None:
    wish = VoiceDetails.parse({"design": args.wish}).design
    if wish is None:
        raise RequestError('Describe the voice, such as "a calm, low narrator".')
    designer, pocket = await asyncio.to_thread(_design_models, settings, VoiceSource(design=wish))
    language = pocket.languages[0]
    text = args.text or _sample_text(language)
    async with _open(settings, [pocket, designer]) as parts:
        replaced = await _would_replace(parts, args.name, VoiceDetails(), args)
        details = _details(
            args,
            parts,
            description=getattr(args, "description", f"{args.name}: {wish}"[:200]),
            language=language,
            model=pocket.name,
            transcript=text,
            instructions=None,
        )
        sample = await _speak_sample(parts.service, designer, wish, text, language)
        # A model made the sample, so advice about microphones and rooms does not apply.
        voice = await parts.editor.add(
            args.name, sample, details, replace=args.replace, check_speech=False
        )
    _report(args, "Replaced" if replaced else "Added", voice)


def _design_models(settings: Settings, wish: VoiceSource) -> tuple[Model, Model]:
    """The model that designs and the one that clones, found out before either is loaded."""
    served = served_models(settings)
    able = [model for model in (*served, *known_models(settings)) if model.refusal(wish) is None]
    designer = next((model for model in able if model in served or model.disk_bytes()), None)
    if designer is None:
        raise ModelError(
            "Designing a voice needs a Qwen3 VoiceDesign model.", f"Add --model {able[0].name}."
        )
    unnamed = settings.model_copy(update={"model": (), "model_dir": None, "mode": None})
    pockets = [model for model in served if model.kind == "pocket"] or [
        model for model in served_models(unnamed) if model.kind == "pocket"
    ]
    language = base_language(settings.language) if settings.language else None
    for pocket in pockets:
        if language in {None, *pocket.languages}:
            if refusal := pocket.refusal(ANY_RECORDING):
                raise refusal
            return designer, pocket
    raise ModelError(f"No served Pocket model speaks {language!r}.", "See `models list`.")


async def _speak_sample(
    service: SpeechService, designer: Model, wish: str, text: str, language: str
) -> bytes:
    """A WAV file. Speed and volume are left to the clone, which would otherwise get them twice."""
    output.note(f"{designer.name} is speaking the sample...")
    request = Request(
        text=text,
        source=VoiceSource(design=wish),
        model=designer.name,
        language=language if language in designer.languages else "auto",
        speed=1,
        volume=1,
    )
    audio = await service.synthesize(request)
    return encode(audio.pcm, audio.sample_rate, "wav")


def _sample_text(language: str) -> str:
    """The passage in that language, or else in English."""
    return _PASSAGES.get(base_language(language), _PASSAGES["en"])


async def _would_replace(
    parts: SpeechParts, name: str, details: VoiceDetails, args: argparse.Namespace
) -> bool:
    return await asyncio.to_thread(parts.library.would_replace, name, details, replace=args.replace)


@asynccontextmanager
async def _open(
    settings: Settings, models: Sequence[Model] | None = None
) -> AsyncIterator[SpeechParts]:
    async with open_alone(settings, models) as parts, output.show_progress(parts.monitor):
        yield parts


def _name_and_source(args: argparse.Namespace) -> tuple[str, Path | None]:
    words = args.words if args.name is None else [args.name, *args.words]
    if len(words) == 2:
        return words[0], Path(words[1])
    if len(words) == 1 and ("base" in args or "design" in args):
        return words[0], None
    if len(args.words) == 1:
        return Path(words[0]).stem, Path(words[0])
    raise RequestError(
        "Use `voices add [NAME] FILE` or `voices add NAME --base VOICE`, "
        "with quotes around a name that has spaces."
    )


def _details(args: argparse.Namespace, parts: SpeechParts, **chosen: Any) -> VoiceDetails:
    """Only flags count: what a variable or the settings file says is the server's default."""
    values = {name: getattr(args, name) for name in VoiceDetails.model_fields if name in args}
    if values.pop("model", None) and len(parts.live.current.model) == 1:
        values["model"] = next(iter(parts.models))
    return VoiceDetails.parse(values | chosen)


def _kind(voice: Voice) -> str:
    if not voice.stored:
        return "preset"
    if voice.details.base:
        return "restyled"
    return "designed" if voice.source.design else "clone" if voice.source.sample else "state"


def _as_json(voice: Voice) -> dict[str, object]:
    return {
        "name": voice.name,
        "languages": voice.languages,
        "model": voice.model,
        "kind": _kind(voice),
        "description": voice.description,
        "licence": voice.licence,
        "details": voice.details.given(),
    }


def _report(args: argparse.Namespace, verb: str, voice: Voice) -> None:
    described = _as_json(voice) | {"warnings": voice.warnings}
    output.print_result(args, f"{verb} {voice.name}, on the model {voice.model}.", described)
    for warning in voice.warnings:
        output.note(warning)
