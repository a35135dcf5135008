# The Home Assistant add-on. The Supervisor builds the Dockerfile beside this file, and reads the
# manual, pictures and translations of addon/ through the links beside it.
name: Pocket TTS
version: 1.2.0
slug: pockettts
description: Fast local text to speech, with voice cloning and announcements
arch:
  - aarch64
  - amd64
discovery:
  - wyoming
services:
  - mqtt:want
# For announcements, the blueprints, the speech cache and notifications.
homeassistant_api: true
# The default role, which only reads: for the host's address, at which speakers fetch them.
hassio_api: true
ingress: true
ingress_port: 10201
ingress_stream: true
panel_icon: mdi:account-voice
map:
  - type: share
    read_only: false
  # Newer Supervisors say app_config, which older ones and the linter do not know.
  - type: addon_config
ports:
  10200/tcp: null
  10201/tcp: null
  10202/tcp: 10202
backup_exclude:
  - models
  - cache
  - jobs
  - uploads
options:
  language: English
  voice: ""
  model_size: auto
  speed: 1.0
  token: ""
  api_key: ""
  announcements: true
  debug: false
schema:
  language: list(English|Dutch|French|German|Italian|Portuguese|Spanish)
  voice: str?
  model_size: list(auto|tiny|small|medium|standard|large)
  speed: float(0.5,2)
  token: password?
  api_key: password?
  announcements: bool
  debug: bool
