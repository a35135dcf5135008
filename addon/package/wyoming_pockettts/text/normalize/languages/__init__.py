"""The words and grammar of each language. A module is imported when it is first needed."""
