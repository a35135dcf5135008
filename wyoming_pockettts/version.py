"""The version of this package."""

VERSION = "1.2.0"
# Home Assistant names the entity after this, and makes it part of a discovery's identity.
PROGRAM_NAME = "pockettts"
