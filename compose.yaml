name: wyoming-pockettts

services:
  pockettts:
    build: .
    restart: unless-stopped
    # On the host's network, Home Assistant finds the server and speakers reach its audio.
    network_mode: host
    # Any setting can go here, as POCKETTTS_NAME. A name alone is taken from your shell or .env.
    environment:
      - POCKETTTS_LANGUAGE
      - POCKETTTS_VOICE
      - POCKETTTS_HA_URL
      - POCKETTTS_HA_TOKEN
      - HF_TOKEN
      - TZ
    volumes:
      - data:/data
    init: true
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  data:
