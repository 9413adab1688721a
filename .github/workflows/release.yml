name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup default 1.95
      - run: cargo test --locked
      - uses: EmbarkStudios/cargo-deny-action@v2

  package:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        arch: [aarch64, armv7, armv6, x86_64]
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cross/package ${{ matrix.arch }} && rm dist/packages/SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist/packages

  publish:
    needs: [test, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.deb *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
