name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The compatibility tests build the last release from the history.
          fetch-depth: 0
      - run: rustup toolchain install stable --profile minimal -c clippy -c rustfmt
      - run: rustup default stable
      - name: Allow user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # No test may be skipped, and those with a second user need root.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal -c clippy
      - run: rustup default stable
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --lib windows
      - run: cargo test --locked --no-fail-fast --test everywhere --test windows -- --include-ignored

  minimum-rust:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.85 --profile minimal
      - run: cargo +1.85 check --locked
