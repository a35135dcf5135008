name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the package's version
        run: grep --fixed-strings "VERSION = \"${GITHUB_REF_NAME#v}\"" wyoming_pockettts/version.py
      - run: pipx run build
        env:
          POCKET_KERNEL_REQUIRED: "1"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  image:
    needs: release
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: names
        uses: docker/metadata-action@v5
        with:
          images: ghcr.io/${{ github.repository }}
          tags: |
            type=semver,pattern={{version}}
            type=semver,pattern={{major}}
          labels: org.opencontainers.image.licenses=MIT AND GPL-3.0-or-later
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ steps.names.outputs.tags }}
          labels: ${{ steps.names.outputs.labels }}

  addon:
    needs: release
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the add-on's image, and show the line of config.yaml that uses it
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          name=ghcr.io/${GITHUB_REPOSITORY,,}-addon
          version=${GITHUB_REF_NAME#v}
          docker buildx build . --push --tag "$name-$ARCH:$version" \
            --build-arg "BUILD_VERSION=$version" \
            --label io.hass.type=app --label "io.hass.arch=$ARCH" \
            --label "io.hass.version=$version" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.licenses=MIT AND GPL-3.0-or-later"
          echo "Once this package is public, add \`image: $name-{arch}\` to config.yaml." \
            >>"$GITHUB_STEP_SUMMARY"
