"""Which voices there are, which one a request means, and the user's own."""
