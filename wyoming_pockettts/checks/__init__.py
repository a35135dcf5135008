"""What is refused at start, and what `doctor` and the web page look at. Nothing here prints."""
