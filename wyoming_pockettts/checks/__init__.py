"""What `doctor` and the web page look at. Each check returns findings, and prints nothing."""
