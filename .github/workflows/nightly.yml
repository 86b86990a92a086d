name: Nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  deep:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: >
          .ci/nightly deep --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          --junit reports/junit.xml --json reports/results.json --html reports
        env:
          SEED: ${{ github.run_number }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: deep-${{ matrix.shard }}
          path: reports

  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: cargo verify audit --json reports/audit.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: audit
          path: reports

  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
        with:
          cache: nightly
      - run: .ci/nightly builds
      - run: .ci/nightly features
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/nightly postgres

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: .ci/nightly install

  loom:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
        with:
          cache: loom
      - run: .ci/nightly loom

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
        with:
          cache: fuzz
      - run: .ci/fuzz 600
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: fuzz
          path: |
            target/fuzz/*/faults
            target/fuzz/*/log
