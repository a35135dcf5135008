"""`normalize`: print what would be spoken for standard input."""

import argparse
import codecs
import json
import sys
from collections.abc import Iterator
from typing import BinaryIO

from wyoming_pockettts.errors import LimitError, RequestError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import is_language
from wyoming_pockettts.text.rules import TextRules

_MAX_BYTES_PER_CHAR = 12  # Two \u escapes.


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """Declare the command's own flags."""
    parser.add_argument(
        "--jsonl",
        action="store_true",
        help='Read {"text", "language"} on each line, and print {"spoken"} or {"error"} for each.',
    )


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Return 1 if any line was refused."""
    rules = TextRules(settings.lexicon_file)
    for problem in rules.lexicon.problems():
        print(problem, file=sys.stderr)
    language = _checked_language(settings.language or "en")
    limit = settings.max_job_chars * _MAX_BYTES_PER_CHAR + 1024
    if not args.jsonl:
        text = _decoded(sys.stdin.buffer.read(limit + 1), limit)
        _print(_spoken(text, language, rules, settings))
        return 0

    status = 0
    for number, line in enumerate(_lines(sys.stdin.buffer, limit), start=1):
        if not line.removeprefix(codecs.BOM_UTF8).strip():
            continue
        try:
            text, own_language = _parsed(_decoded(line, limit))
            answer = {"spoken": _spoken(text, own_language or language, rules, settings)}
        except RequestError as error:
            answer = {"error": f"Line {number}: {error}"}
            print(answer["error"], file=sys.stderr)
            status = 1
        _print(json.dumps(answer, ensure_ascii=False))
    return status


def _spoken(text: str, language: str, rules: TextRules, settings: Settings) -> str:
    if len(text) > settings.max_job_chars:
        raise _too_long()
    return rules.preview(
        text, language, max_pause=settings.max_pause, max_nesting=settings.max_nesting
    )


def _lines(stream: BinaryIO, limit: int) -> Iterator[bytes]:
    """Yield each line, but of an overlong one only enough to show that it is."""
    while line := stream.readline(limit + 1):
        yield line
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(limit)


def _decoded(content: bytes, limit: int) -> str:
    if len(content) > limit:
        raise _too_long()
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RequestError("The input is not UTF-8.", "Save or convert it as UTF-8.") from error


def _parsed(line: str) -> tuple[str, str | None]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "it is too large"
        raise RequestError(f"Not JSON ({reason}).", 'Write a line as {"text": "Hello"}.') from error
    if not isinstance(fields, dict) or not isinstance(fields.get("text"), str):
        raise RequestError('There is no "text" string.', 'Write a line as {"text": "Hello"}.')
    language = fields.get("language")
    return fields["text"], None if language in (None, "") else _checked_language(language)


def _checked_language(language: object) -> str:
    if not isinstance(language, str) or not is_language(language):
        raise RequestError(
            f"The language must be a code such as de or pt-BR, not {language!r:.40}."
        )
    return language


def _too_long() -> LimitError:
    return LimitError("The text is longer than max_job_chars.", "Split it, or raise that limit.")


def _print(line: str) -> None:
    """Write UTF-8 whatever the locale, and at once, for a program that waits for each answer."""
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()
