name: Test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian packages Plastimatch and Chromium, which the tests use.
    container: python:3.12-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
