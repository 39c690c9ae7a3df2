name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds the released commits.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  every-test-on-every-server:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make test-matrix test-docker

  aarch64:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: make test dist

  wheels:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64, libc: manylinux2014 }
          - { runner: ubuntu-24.04, target: x86_64, libc: musllinux_1_2 }
          - { runner: ubuntu-24.04-arm, target: aarch64, libc: manylinux2014 }
          - { runner: ubuntu-24.04-arm, target: aarch64, libc: musllinux_1_2 }
          - { runner: macos-14, target: universal2-apple-darwin, libc: none }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          working-directory: clients/python
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.libc == 'none' && 'off' || matrix.libc }}
          args: --release --locked --out ../../target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}-${{ matrix.libc }}
          path: target/dist/*.whl
