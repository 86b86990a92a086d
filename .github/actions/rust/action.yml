name: Rust
description: Installs the workspace's rust-version, and restores its built dependencies
inputs:
  cache:
    description: Jobs that build the same things share this name
    default: verify
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal
        rustup default "$version"
    - uses: Swatinem/rust-cache@v2
      with:
        shared-key: ${{ inputs.cache }}
