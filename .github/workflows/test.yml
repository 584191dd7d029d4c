name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: config/packages peers
      - run: ./sluice test
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: |
            build-test/meson-logs/
            build-test/upstream/postgresql/testrun/**/log/
            build-test/upstream/postgresql/testrun/**/*.diffs
