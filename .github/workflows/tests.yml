# This workflow has not been run yet. It has only been checked with actionlint.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # A library's release can break boutline in a week without a commit.
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        versions:
          - { python: "3.11", resolution: lowest-direct }
          - { python: "3.13", resolution: highest }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      # Git for Windows would change the line ends in tests/stored, and so their checksums.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.versions.python }}
          activate-environment: true
      - run: uv pip install --resolution ${{ matrix.versions.resolution }} --torch-backend cpu '.[test]'
      - run: pytest --numprocesses 2 --dist loadfile @tests/quick.txt

  manual:
    name: Install as the manual says, and run the demo
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install --python 3.12 --torch-backend cpu .
      - run: boutline demo
        working-directory: ${{ runner.temp }}
