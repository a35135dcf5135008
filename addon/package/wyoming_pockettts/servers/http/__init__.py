"""The HTTP door: OpenAI's speech API, jobs, and the web page."""
