# Builds and tests a wheel for each platform, and attaches them to a draft release on a tag.
# Nothing goes to PyPI, where the name `calibre` belongs to another project.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup update stable && rustup default stable
      - if: runner.os != 'Windows'
        run: make wheel
      - if: runner.os == 'Windows'
        run: |
          python -m pip install "maturin>=1.9.4,<2"
          maturin build --release --locked --out dist
      - name: Test the wheel
        run: |
          python -m pip install "pip>=25.1" dist/*.whl
          python .ci/check_install.py
          python -m pip install --group test
          python examples/demo.py
          python -m pytest -q tests
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - name: Check the wheel on the newest Python
        run: |
          python -m pip install dist/*.whl
          python .ci/check_install.py
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error
      - if: matrix.os == 'ubuntu-latest'
        uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
