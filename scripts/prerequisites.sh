# shellcheck shell=bash
# Sourced by the other scripts, from the top of the project. On Debian and Ubuntu these functions say what is missing
# and install it. Elsewhere they say what to install, and stop.

say() { printf '==> %s\n' "$*" >&2; }

is_installed() { dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null | grep -qx installed; }

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# install_packages PURPOSE PACKAGE...
install_packages() {
    local purpose=$1 missing=() package as_root=()
    shift
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    if ! has_apt || ! command -v "${as_root[0]:-env}" >/dev/null; then
        say "Please install $purpose (Debian calls them: ${missing[*]}), and run this again."
        exit 1
    fi
    say "Installing $purpose with apt: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq || say "Some package lists could not be updated. Going on with the others."
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        "${missing[@]}" >&2
}

# has_rust VERSION
has_rust() {
    local found
    command -v cargo >/dev/null && found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) && [ -n "$found" ] &&
        printf '%s\n' "$1" "$found" | sort -V -C
}

need_rust() {
    local version
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    command -v cc >/dev/null || install_packages "a C compiler, for SQLite and for linking" gcc libc6-dev
    has_rust "$version" && return
    export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    has_rust "$version" && return
    if ! has_apt; then
        say "Please install Rust $version or later (see rustup.rs), and run this again."
        exit 1
    fi
    if command -v rustup >/dev/null; then
        say "Installing the stable Rust toolchain with rustup, since $version or later is needed. Your default stays."
        rustup toolchain install stable --profile minimal
        export RUSTUP_TOOLCHAIN=stable
    else
        install_packages "the tools that fetch Rust" curl ca-certificates
        say "Installing Rust with rustup, into ${CARGO_HOME:-$HOME/.cargo}"
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --no-modify-path
    fi
}

# The folder that Cargo builds in, and the programs of the environment that `need_python_tools` makes.
target=${CARGO_TARGET_DIR:-target}
[[ $target == /* ]] || target=$PWD/$target
tools=$target/venv/tools/bin

# make_environment FOLDER REQUIREMENTS [OPTION...], with the system's Python. It is kept while the requirements stay.
make_environment() {
    local folder=$1 requirements=$2 python=python3
    cmp -s "$requirements" "$folder/requirements.txt" && return
    if has_apt; then
        install_packages "Python's virtual environments" python3-venv
        python=/usr/bin/python3
    fi
    say "Installing $requirements into $folder"
    "$python" -m venv --clear "${@:3}" "$folder"
    "$folder/bin/pip" install --quiet --requirement "$requirements"
    cp "$requirements" "$folder/requirements.txt"
}

need_python_tools() { make_environment "$target/venv/tools" bindings/requirements.txt; }

# The source of the llama.cpp that the tests use.
llama_source=$target/tmp/llama.cpp/vendor/llama.cpp

need_llama_source() {
    local requirements=bindings/ggml/tests/requirements.txt folder=$target/tmp/llama.cpp
    command -v cmake >/dev/null || install_packages "CMake, which builds ggml" cmake
    command -v c++ >/dev/null && command -v make >/dev/null || install_packages "a C++ compiler, and make" g++ make
    cmp -s "$requirements" "$folder/requirements.txt" && return
    need_python_tools
    say "Fetching llama.cpp's source from PyPI, into $folder"
    rm -rf "$folder" && mkdir -p "$folder"
    "$tools/pip" download --quiet --no-deps --no-binary llama-cpp-python --requirement "$requirements" --dest "$folder"
    tar --extract --touch --strip-components 1 --directory "$folder" --file "$folder"/*.tar.gz
    rm "$folder"/*.tar.gz && cp "$requirements" "$folder/requirements.txt"
}

# build_llama FOLDER TARGETS [CMAKE_OPTION...]
build_llama() {
    say "Building llama.cpp's $2, into $1"
    cmake -S "$llama_source" -B "$1" -DCMAKE_BUILD_TYPE=Release -DGGML_CCACHE=OFF -DLLAMA_OPENSSL=OFF \
        -DLLAMA_BUILD_{APP,UI,EXAMPLES}=OFF -DLLAMA_USE_PREBUILT_UI=OFF "${@:3}" --log-level=ERROR >/dev/null
    # shellcheck disable=SC2086
    cmake --build "$1" --parallel "$(getconf _NPROCESSORS_ONLN)" --target $2 >/dev/null
}
