"""Fast local text to speech for Home Assistant."""
