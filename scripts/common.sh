# What the scripts share. Everything that they fetch goes into .tools/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# need COMMAND DEBIAN_PACKAGE: installs a missing command if we are root and have apt.
need() {
    command -v "$1" >/dev/null && return
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || die "please install $2"
    { apt-get update -qq && apt-get install -y -qq "$2"; } >&2
}

need_rust() {
    command -v cargo >/dev/null || die "please install Rust 1.95 or later (https://rustup.rs)"
    need g++ g++
}

# fetch FOLDER PIP_ARGUMENT...: installs wheels into .tools/FOLDER, unless exactly these are there.
fetch() {
    local folder=$tools/$1
    shift
    [ "$(cat "$folder/.fetched" 2>/dev/null)" = "$*" ] && return
    python3 -m pip --version >/dev/null 2>&1 || need pip3 python3-pip
    echo "fetching into $folder: $*" >&2
    rm -rf "$folder"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --target "$folder" "$@" >&2 || return
    echo "$*" >"$folder/.fetched"
}

# Sets `cuda` to the toolkit that build.rs will find. If none is installed it fetches one: CUDA 12, which serves
# older drivers and cards, from conda-forge, or else NVIDIA's wheels, which have nvcc only for CUDA 13.
need_cuda() {
    local nvcc
    for nvcc in "${NVCC:-}" "${CUDA_HOME:+$CUDA_HOME/bin/nvcc}" "$(command -v nvcc)" /usr/local/cuda/bin/nvcc \
        "$tools/cuda12/bin/nvcc"; do
        if [ -x "$nvcc" ] && [[ $("$nvcc" --version) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)); then
            cuda=$(dirname "$(dirname "$(realpath "$nvcc")")")
            return
        fi
    done
    if command -v micromamba >/dev/null; then
        cuda=$tools/cuda12
        echo "fetching CUDA 12's nvcc into $cuda" >&2
        # Touching build.rs replaces a build from before the fetch.
        micromamba create --yes --quiet --prefix "$cuda" --override-channels -c conda-forge \
            'cuda-nvcc-impl=12.*' 'cuda-version=12.*' >&2 && touch "$root/build.rs" && return
        rm -rf "$cuda"
    fi
    cuda=$tools/cuda/nvidia/cu13
    [ -x "$cuda/bin/nvcc" ] || touch "$root/build.rs"
    # All five are pinned, or pip takes a newer nvvm whose PTX this ptxas refuses.
    fetch cuda --no-deps nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
        nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
}

# stand_in NAME [MAKE_VARIABLE=VALUE...]: builds the stand-in driver into target/stand-in/NAME.
stand_in() {
    need make make
    make --silent --no-print-directory -C "$root" -f tests/stand_in/Makefile CUDA="$cuda" OUT="target/stand-in/$1" "${@:2}" >&2
}

# sanitized NAME COMMAND...: runs a command on a stand-in driver that was built with SANITIZE=1.
sanitized() {
    LD_LIBRARY_PATH=$root/target/stand-in/$1 LD_PRELOAD=$(g++ -print-file-name=libasan.so) \
        ASAN_OPTIONS=detect_leaks=0 "${@:2}"
}

# built NAME CARGO_ARGUMENT...: builds, and prints the path of the executable called NAME.
built() {
    cargo build --locked --quiet --manifest-path "$root/Cargo.toml" --message-format json-render-diagnostics "${@:2}" |
        sed -n -E "s|.*\"executable\":\"([^\"]*/$1(-[0-9a-f]+)?)\".*|\1|p"
}
