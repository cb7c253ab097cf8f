#!/bin/bash
# Installs each kind of package outside the checkout, and runs a model with it. `make check-dist`.
set -euo pipefail
root=$PWD
python=$root/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH TENVOY_DEVICE

check() {
    local wheel=$1 devices=$2
    rm -rf env
    "$python" -m uv venv -q --python "$python" env
    "$python" -m uv pip install -q --python env "$wheel"
    env/bin/python -c "import tenvoy, pathlib; assert (pathlib.Path(tenvoy.__file__).parent / 'py.typed').exists()"
    env/bin/python "$root/examples/classify_digits.py" > printed
    for device in $devices; do
        grep -q "^$device" printed
    done
    env/bin/tenvoy inspect "$root/examples/digits.onnx" > /dev/null
    TENVOY_SIMD=simd128 env/bin/tenvoy devices > /dev/null
    echo "installed and ran: $3"
}

size=$(cat "$root"/dist/*-none-any.whl | wc -c)
echo "the pure wheel, which browsers download: $size bytes, of at most 2200000"
test "$size" -le 2200000

check "$root"/dist/*-abi3-*.whl "native wasm" "the platform wheel"
# The oldest NumPy and wasmtime that the package allows, on the tests that exchange arrays.
"$python" -m uv pip install -q --python env numpy==2.0.0 wasmtime==51.0.0 pytest
for device in native wasm; do
    TENVOY_DEVICE=$device env/bin/python -m pytest -q -p no:cacheprovider \
        "$root"/tests/array/test_{aliasing,tensor}.py
done
check "$root"/dist/*-none-any.whl "wasm" "the pure wheel"

# These two are built by pip as a user's would be, but from sources dated before the checkout's own
# build, whose output Cargo therefore reuses. It still checks that each source file is there.
export CARGO_TARGET_DIR=$root/target
mkdir hooks
printf '#!/bin/sh\ngit ls-files -z | xargs -0 touch -t 200001010000\n' > hooks/post-checkout
chmod +x hooks/post-checkout
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=$work/hooks

"$python" -m pip wheel -q --no-deps --no-cache-dir -w from-sdist "$root"/dist/*.tar.gz
check from-sdist/*.whl "native wasm" "the sdist"
"$python" -m pip wheel -q --no-deps --no-cache-dir -w from-git "git+file://$root"
check from-git/*.whl "native wasm" "a git URL"
