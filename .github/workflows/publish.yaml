# A tag such as v0.1.0, which must be the chart's version, publishes the image and the chart, and makes a release
# with the Debian packages and the chart.
name: publish
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
env:
  TOKEN: ${{ secrets.GITHUB_TOKEN }}
jobs:
  image:
    # Each on its own processor: under emulation the build takes hours.
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: grep -x "version. ${GITHUB_REF_NAME#v}" charts/swale/Chart.yaml
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - run: docker build --push --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH" .
  package:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # Debian 12, since a program that is linked against the runner's glibc may not start on Raspberry Pi OS.
    container: rust:1.95-bookworm
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: packaging/build "$ARCH"
      # The name has the programs' version, so a tag that is another finds no file.
      - run: test -f "target/packages/swale_${GITHUB_REF_NAME#v}_$ARCH.deb"
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ matrix.arch }}
          path: target/packages/*.deb
  release:
    needs: [image, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - run: helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version"-{amd64,arm64}
          sed -i "s|^  repository: swale$|  repository: $repository|" charts/swale/values.yaml
          helm package charts/swale --app-version "$version"
          helm push "swale-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - uses: actions/download-artifact@v4
        with:
          pattern: package-*
          merge-multiple: true
      - run: |
          sha256sum swale_*.deb swale-*.tgz >SHA256SUMS
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes "CHANGELOG.md has the changes."
          gh release upload "$GITHUB_REF_NAME" --clobber swale_*.deb swale-*.tgz SHA256SUMS
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
