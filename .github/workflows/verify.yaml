name: Verify

# Has Whisper listen to Kyutai's own weights. Each run keeps the clips and the report.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: verify
  cancel-in-progress: true

jobs:
  listen:
    strategy:
      fail-fast: false
      matrix:
        model: [english, german, french, spanish, italian, portuguese, dutch]
        runner: [ubuntu-24.04]
        include:
          - model: english
            runner: ubuntu-24.04-arm
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    env:
      POCKETTTS_DATA_DIR: data
      POCKETTTS_MODEL: ${{ matrix.model }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install .
      - name: Download the weights
        id: weights
        run: |
          if wyoming-pockettts models download "$POCKETTTS_MODEL"; then
            echo served=true >>"$GITHUB_OUTPUT"
          else
            echo "::warning::The hub did not serve $POCKETTTS_MODEL, so nothing was verified."
          fi
      - name: Start Whisper
        if: steps.weights.outputs.served
        run: |
          python -m venv whisper
          whisper/bin/pip install wyoming-faster-whisper==3.8.1
          whisper/bin/python -m wyoming_faster_whisper --uri tcp://127.0.0.1:10300 \
            --stt-library faster-whisper --model small-int8 --data-dir whisper/models \
            >whisper.log 2>&1 &
          timeout 600 bash -c 'until (: </dev/tcp/127.0.0.1/10300) 2>/dev/null; do sleep 2; done'
      - name: Verify
        if: steps.weights.outputs.served
        shell: bash # For pipefail.
        run: wyoming-pockettts verify --listener tcp://127.0.0.1:10300 | tee verify.txt
      - uses: actions/upload-artifact@v4
        if: always() && steps.weights.outputs.served
        with:
          name: listening-${{ matrix.model }}-${{ matrix.runner }}
          path: |
            verify.txt
            whisper.log
            data/cache/listening

  # The only real ARM cores that this project runs on. Elsewhere they are emulated.
  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 40
    env:
      CI: "true"
    defaults:
      run:
        shell: bash # For pipefail.
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: script/setup .venv-test piper,dev,reference && script/setup-wyoming-piper
      - name: Check the kernel against the graphs
        run: .venv-test/bin/python -m pytest tests/engines/pocket/test_{kernel,batch}.py
      - name: Compare with Piper, with dot products and without
        run: |
          for path in neon_dot neon; do
            printf '### %s\n```\n' "$path"
            POCKET_KERNEL=$path .venv-test/bin/python -m benchmarks.compare
            printf '```\n'
          done | tee -a "$GITHUB_STEP_SUMMARY"
