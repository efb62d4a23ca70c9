name: CI

on:
  push:
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # dependencies drift even when the code does not

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.12
            3.11
      - run: .ci/run

  elsewhere:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install -e ".[test]"
      - run: kernel-lab doctor
      - run: >
          python -m pytest -n auto --dist loadscope
          --nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg
