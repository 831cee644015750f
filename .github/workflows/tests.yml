name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint

  test:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 35
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: tiny-model-${{ runner.os }}
      - run: python -m pip install --editable ".[dev]"
      - run: python -m agent_magics doctor
      - name: What every platform must do
        run: python -m pytest tests/platforms
      # With CI unset, a test skips where its server or sandbox layer is missing, as on Ubuntu's locked-down runners.
      - name: All tests
        if: runner.os == 'Linux'
        run: env -u CI python -m pytest -n 3
