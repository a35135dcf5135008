"""Long texts that are spoken in the background and fetched later."""
