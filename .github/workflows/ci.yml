name: ci

on:
  push:
    branches: ["**"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          # The last is the default, and the package checks use both.
          python-version: |
            3.x
            3.11
      - run: rustup update stable && rustup default stable
      - run: bash .ci/run
