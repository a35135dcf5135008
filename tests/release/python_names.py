"""Prints the Python API as a program sees it. It runs alone, against any release."""

import asyncio
import inspect
import json
import sys

import wyoming_pockettts as package

SERVICE_METHODS = ("speak", "synthesize")


def signature(function):
    """How each argument may be given, and its default."""
    found = {}
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        place = position if argument.kind is argument.POSITIONAL_OR_KEYWORD else argument.kind.name
        default = "required" if argument.default is argument.empty else repr(argument.default)
        found[argument.name] = f"{place} {default}"
    return {"arguments": found, "awaited": inspect.iscoroutinefunction(function)}


def export(thing):
    if isinstance(thing, str):
        return "text"
    if inspect.isclass(thing) and issubclass(thing, Exception):
        own = signature(thing) if inspect.isfunction(thing.__init__) else {}
        return {"code": thing.code, "is": [base.__name__ for base in thing.__mro__], **own}
    return signature(thing)


def having(thing, *names):
    return [name for name in names if hasattr(thing, name)]


async def main(model, data_dir):
    async def pieces():
        yield "Hel"
        yield "lo."

    settings = {"model": model, "data_dir": data_dir, "precision": "float", "standby": False}
    async with package.open_service(**settings) as service:
        audio = await service.synthesize(package.Request(text="Hello.", seed=1))
        async with service.speak(package.Request(text=pieces(), seed=1)) as speech:
            streamed = b"".join([pcm async for pcm in speech])
        return {
            "exports": {name: export(getattr(package, name)) for name in package.__all__},
            "methods": {name: signature(getattr(service, name)) for name in SERVICE_METHODS},
            "audio": having(audio, "pcm", "sample_rate", "seconds"),
            "speech": having(speech, "sample_rate", "notices"),
            "streaming gives the same audio": any(streamed) and streamed == audio.pcm,
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))  # noqa: T201
