"""The HTTP server: OpenAI's speech API, jobs, and the web page."""
