"""Piper's names for voices and languages, and the voice files that wyoming-piper leaves."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.system.files import size_or_zero
from wyoming_pockettts.system.languages import base_language

# The default voice of each language.
DEFAULT_VOICES = (
    "en_US-ljspeech-medium",
    "ar_JO-kareem-medium",
    "bg_BG-dimitar-medium",
    "ca_ES-upc_ona-medium",
    "cs_CZ-jirka-medium",
    "cy_GB-gwryw_gogleddol-medium",
    "da_DK-talesyntese-medium",
    "de_DE-thorsten-medium",
    "el_GR-rapunzelina-medium",
    "es_ES-davefx-medium",
    "eu_ES-antton-medium",
    "fa_IR-amir-medium",
    "fi_FI-harri-medium",
    "fr_FR-siwis-medium",
    "hi_IN-pratham-medium",
    "hu_HU-anna-medium",
    "id_ID-news_tts-medium",
    "is_IS-bui-medium",
    "it_IT-paola-medium",
    "ka_GE-natia-medium",
    "kk_KZ-issai-high",
    "ku_TR-berfin_renas-medium",
    "lb_LU-marylux-medium",
    "lv_LV-aivars-medium",
    "ml_IN-meera-medium",
    "ne_NP-chitwan-medium",
    "nl_NL-pim-medium",
    "no_NO-talesyntese-medium",
    "pl_PL-gosia-medium",
    "pt_BR-faber-medium",
    "ro_RO-mihai-medium",
    "ru_RU-irina-medium",
    "sk_SK-lili-medium",
    "sl_SI-artur-medium",
    "sq_AL-edon-medium",
    "sr_RS-serbski_institut-medium",
    "sv_SE-nst-medium",
    "sw_CD-lanfrica-medium",
    "te_IN-maya-medium",
    "tr_TR-dfki-medium",
    "uk_UA-ukrainian_tts-medium",
    "ur_PK-fasih-medium",
    "vi_VN-vais1000-medium",
    "zh_CN-huayan-medium",
)
# All that wyoming-piper offers, and so all that a pipeline can hold.
LOCALES = (
    *(name.partition("-")[0] for name in DEFAULT_VOICES),
    *("bn_BD", "en_GB", "es_AR", "es_MX", "et_EE", "he_IL", "hy_AM", "ja_JA", "ko_KR", "mr_IN"),
    *("nl_BE", "pt_PT", "th_TH"),
)

NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w{1,64})-(x_low|low|medium|high)")
_OLD_NAME = re.compile(r"([a-z]{2})-[\w-]+-(x-low|low|medium|high)")
_MAX_SPEAKERS = 2000
_MAX_CONFIG_BYTES = 4 * 2**20


def language_of(name: str) -> str | None:
    """The language of a name such as de_DE-thorsten-low; None for any other kind of name."""
    parts = NAME.fullmatch(name)
    return parts[2] if parts else None


def language_of_old_name(name: str) -> str | None:
    """The language of a name such as de-thorsten-low."""
    parts = _OLD_NAME.fullmatch(name)
    return parts[1] if parts and parts[1] in map(base_language, LOCALES) else None


def other_names(voice: Path) -> tuple[str, ...]:
    """What older releases of wyoming-piper called the voice in this file."""
    dataset = ""
    with suppress(ModelError):
        dataset = str(read_config(voice).get("dataset") or "")
    if not (parts := NAME.fullmatch(voice.stem)):
        return (dataset,) if dataset else ()
    locale, language, name, quality = parts.groups()
    prefix = locale.lower().replace("_", "-") if language in {"en", "pt", "zh"} else language
    old = f"{prefix}-{name}-{quality.replace('_', '-')}"
    # Piper's en_GB-alba-medium was never called alba, which is a Pocket voice.
    return (old, dataset) if dataset and dataset not in published.VOICE_LANGUAGES else (old,)


def speaker_ids(config: Mapping[str, Any]) -> dict[str, int]:
    """The people in a voice, by name. One that has none goes by its number."""
    with suppress(AttributeError, TypeError, ValueError):
        named = {str(name): int(id_) for name, id_ in (config.get("speaker_id_map") or {}).items()}
        count = min(int(config.get("num_speakers", 1)), _MAX_SPEAKERS)
        if count > 1:
            return named or {str(id_): id_ for id_ in range(count)}
    return {}


def locale_of(voice: Path) -> str:
    """The language under which wyoming-piper offers the voice in this file. Raises ModelError."""
    config, parts = read_config(voice), NAME.fullmatch(voice.stem)
    stated = config.get("language")
    code = stated.get("code") if isinstance(stated, dict) else None
    return str(code or (parts and parts[1]) or config["espeak"]["voice"])


def voice_files(folders: Iterable[Path]) -> dict[str, Path]:
    """The voices in Piper's data folders, by name. Of two with one name, it takes the first."""
    found: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError, ValueError):
            for voice in sorted(folder.glob("[!.]*.onnx")):
                # A download that was cut off leaves an empty file.
                if size_or_zero(voice) and size_or_zero(config_file(voice)):
                    found.setdefault(voice.stem, voice)
    return found


def find_voice_file(name: str, folders: Iterable[Path]) -> Path | None:
    """The voice in Piper's data folders that has this name, or once had it."""
    files = voice_files(folders)
    return files.get(name) or next((f for f in files.values() if name in other_names(f)), None)


def config_file(voice: Path) -> Path:
    """The description that belongs to an .onnx file."""
    return voice.with_name(f"{voice.name}.json")


def read_config(voice: Path) -> dict[str, Any]:
    """The description of the voice in this .onnx file. Raises ModelError."""
    path = config_file(voice)
    cure = "A Piper voice needs the .onnx.json file that came with it, beside its .onnx file."
    try:
        with path.open("rb") as file:
            config: dict[str, Any] = json.loads(file.read(_MAX_CONFIG_BYTES))
        complete = config["espeak"]["voice"] and config["phoneme_id_map"]
        complete = complete and config["audio"]["sample_rate"] > 0
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.", cure) from error
    except (ValueError, KeyError, TypeError, RecursionError):
        complete = False
    if not complete:
        raise ModelError(f"{path} does not describe a Piper voice.", cure)
    return config
