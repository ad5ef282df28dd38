# shellcheck shell=bash
# Sourced by the other scripts. Each need_* function installs a tool only if it is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root" || exit 1
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
export PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

step() { printf '\n== %s (%ss)\n' "$*" "$SECONDS" >&2; }
have() { command -v "$1" >/dev/null; }
fail() { echo "error: $*" >&2 && exit 1; }

# install_packages "DEBIAN NAMES" "FEDORA NAMES" "HOMEBREW NAMES"
# shellcheck disable=SC2086 # the lists are meant to be split
install_packages() {
  local admin=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || admin=(sudo "${admin[@]}")
  step "Installing $1"
  if have apt-get; then
    "${admin[@]}" apt-get update -qq
    "${admin[@]}" apt-get install -y -qq --no-install-recommends $1
  elif have dnf; then
    "${admin[@]}" dnf install -y -q $2
  elif have brew; then
    brew install $3
  else
    fail "install these, or your system's equivalents, and run this again: $1"
  fi
}

need_rust() {
  local least found
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  # Zstd, the allocator and TLS have parts in C.
  have cc || install_packages build-essential gcc gcc
  found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
  if [ "$(printf '%s\n' "$least" "${found:-0}" | sort -V | sed -n 1p)" = "$least" ]; then return; fi
  step "Installing Rust $least"
  if ! have rustup; then
    have curl || install_packages "curl ca-certificates" curl curl
    curl --proto '=https' -fsS https://sh.rustup.rs |
      sh -s -- -y --no-modify-path --default-toolchain none
  fi
  rustup toolchain install "$least" --profile minimal
  PATH=$(dirname "$(command -v rustup)"):$PATH
  export RUSTUP_TOOLCHAIN=$least
}

need_rust_linters() {
  { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 ||
    rustup component add rustfmt clippy
}

need_python() {
  python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    install_packages "python3 python3-venv" python3 python
}

# Makes and enters .venv, with the development tools. It imports pennon from this checkout.
need_environment() {
  need_python
  [ -x .venv/bin/uv ] || { python3 -m venv .venv && .venv/bin/pip install -q uv; }
  export VIRTUAL_ENV=$root/.venv PATH=$root/.venv/bin:$PATH PYO3_PYTHON=$root/.venv/bin/python
  uv pip install -q --compile-bytecode --group dev
  # With micromamba, the tests fetch a CPU-only PyTorch, which is a tenth of the size.
  have micromamba || uv pip install -q torch
  echo "$root/python" >"$(python -c 'import site; print(site.getsitepackages()[0])')/pennon.pth"
}

need_java() {
  javac -version 2>&1 | grep -Eq '^javac (1[7-9]|[2-9][0-9])' ||
    install_packages default-jdk-headless java-21-openjdk-devel openjdk@21
  have mvn || install_packages maven maven maven
}

# Zig compiles and links for other systems than this one.
need_zig() {
  need_python
  python3 -m venv "$CARGO_TARGET_DIR/zig"
  PATH=$CARGO_TARGET_DIR/zig/bin:$PATH
  pip install -q cargo-zigbuild ziglang
}

# Azure's own emulator, which the tests of storage run against.
need_azurite() {
  local folder=$CARGO_TARGET_DIR/test-tools/azurite
  have npm || install_packages npm nodejs-npm node
  [ -x "$folder/node_modules/.bin/azurite-blob" ] ||
    npm install --silent --ignore-scripts --no-audit --prefix "$folder" azurite@3
}

# Makes the Python package import the native module of a profile that has been built.
use_module() {
  local suffix=so
  [ "$(uname)" != Darwin ] || suffix=dylib
  rm -f python/pennon/_pennon.abi3.so
  cp "$CARGO_TARGET_DIR/$1/lib_pennon.$suffix" python/pennon/_pennon.abi3.so
}

# One build, with one set of features, gives the tests, the command and both native libraries.
build_workspace() {
  cargo build --locked --workspace --all-targets
  use_module debug
  export PATH=$CARGO_TARGET_DIR/debug:$PATH
}
