"""Has our own speech written down by the speech-to-text service that `--listener` names."""
