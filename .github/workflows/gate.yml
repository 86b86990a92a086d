name: Gate

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
        with:
          cache: checks
      - run: .ci/run

  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      # It annotates the source lines of each failure.
      - run: >
          cargo verify --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          --junit reports/junit.xml --json reports/results.json --html reports
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: verify-${{ matrix.shard }}
          path: reports

  # The one check to require. It always runs, because GitHub counts a skipped check as passed.
  gate:
    needs: [checks, verify]
    if: ${{ always() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - run: test "$CHECKS" = success && test "$VERIFY" = success
        env:
          CHECKS: ${{ needs.checks.result }}
          VERIFY: ${{ needs.verify.result }}
