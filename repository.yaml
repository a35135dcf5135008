name: Pocket TTS
