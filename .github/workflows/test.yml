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
    timeout-minutes: 75
    container:
      image: gcc:16-trixie
      # The tests make namespaces, and leave orphans for init to reap.
      options: --privileged --init
    steps:
      - name: Let git read a checkout that another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Fetch Citus's source, without which its test is skipped
        run: config/fetch-peers citus
      - uses: actions/setup-go@v5
        with:
          go-version: '1.27'
          cache: false
      - name: Build sql_exporter, without which its test is skipped
        run: GOBIN=/usr/local/bin go install github.com/burningalchemist/sql_exporter/cmd/sql_exporter@v0.0.0-20260928100718-e19ac2aef3d7
      - run: .ci/run
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: |
            build-test/meson-logs/
            build-test/upstream/postgresql/testrun/**/log/
            build-test/upstream/postgresql/testrun/**/*.diffs
