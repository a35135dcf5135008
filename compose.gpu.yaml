# Adds Qwen3 on an NVIDIA GPU, beside Pocket TTS:
#   docker compose -f compose.yaml -f compose.gpu.yaml up -d --build
services:
  pockettts:
    build:
      args:
        VARIANT: qwen
    environment:
      - POCKETTTS_MODEL=${POCKETTTS_MODEL:-english,Qwen3-TTS-12Hz-0.6B-CustomVoice}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
