"""Takes Markdown, emoji and tags out of text, and acts on what they say."""
