"""Qwen3-TTS: the optional engine for a graphics card. Each model runs in a child process."""
