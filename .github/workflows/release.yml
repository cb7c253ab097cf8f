# Builds the packages for a version tag and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  portable:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup default 1.96 && rustup target add wasm32-unknown-unknown
      - run: rustup component add rust-src
      - run: python -m pip install build
      - run: python -m build --sdist --wheel --config-setting pure=true
      - uses: actions/upload-artifact@v4
        with:
          name: dist-portable
          path: dist
      - uses: actions/upload-artifact@v4
        with:
          name: module
          path: |
            python/tenvoy/_hosts/module.wasm
            python/tenvoy/_hosts/module.json

  platform:
    needs: portable
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: module
          path: python/tenvoy/_hosts
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
          rust-toolchain: stable
      - name: Run a model on both devices
        run: |
          python -m pip install dist/*.whl
          python examples/classify_digits.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  draft:
    needs: platform
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
