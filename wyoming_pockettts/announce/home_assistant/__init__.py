"""Home Assistant's speakers: finding them, and playing on them."""
