# Builds the packages and keeps them as artifacts. It publishes nothing.
name: Packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  platform:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - name: Build the Spark jar for Linux
        if: runner.os == 'Linux'
        run: scripts/portable-jar
      - name: Build the Spark jar
        if: runner.os != 'Linux'
        run: mvn --batch-mode --file spark/pom.xml package
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist --target-dir target/wheel
          manylinux: 2_28
      - name: Run the command from the wheel
        run: |
          python -m pip install dist/*.whl
          pennon import examples/parcels.csv "$RUNNER_TEMP/parcels.lance"
          pennon verify "$RUNNER_TEMP/parcels.lance"
          pennon head "$RUNNER_TEMP/parcels.lance"
      - uses: actions/upload-artifact@v4
        with:
          name: pennon-${{ matrix.os }}
          path: |
            dist/*.whl
            spark/target/pennon-spark.jar

  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - run: scripts/check-packages --dev
      - run: pipx run maturin sdist --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: pennon-source
          path: |
            dist/*.tar.gz
            target/package/*.crate
