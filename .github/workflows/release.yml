# Builds the wheel, the .deb and the tarball, and tries each in a bare Debian. A tag also gets them in a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        command: [wheel, package]
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: grep -F "project(tensorctl VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - if: matrix.command == 'wheel'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ./dev ${{ matrix.command }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.command }}
          path: build/packages/tensorctl*
          if-no-files-found: error

  check:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: build/packages
          merge-multiple: true
      - run: ./dev install debootstrap debian-archive-keyring python3-pip python3-venv
      - run: tests/install/wheel.sh build/packages/*.whl
      - run: sudo tests/install/bare_root.sh "$RUNNER_TEMP/roots" build/packages/*

  draft:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - run: sha256sum -- * >../SHA256SUMS
        working-directory: packages
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes packages/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
