"""Half characters, which JSON and a command line can hold but UTF-8 cannot."""


def without_surrogates(text: str) -> str:
    """For text as it enters, so that no later step has to expect them."""
    return text.encode(errors="ignore").decode()
