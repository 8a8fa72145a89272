#!/bin/bash
# needs: apt cargo (a build of a chain of crates, with cargo's locks and job server)
set -e
export CARGO_HOME=$PWD/cargo RUSTC_WRAPPER=$PWD/slowly
printf '#!/bin/sh\ncase "$*" in *"--crate-name step"*) sleep 1.2 ;; esac\nexec "$@"\n' >slowly
chmod +x slowly
crate() {
    mkdir -p "step$1/src"
    printf '[package]\nname = "step%d"\nversion = "1.0.0"\nedition = "2021"\n' "$1" >"step$1/Cargo.toml"
    [ "$1" = 0 ] || printf '[dependencies]\nbefore = { package = "step%d", path = "../step%d" }\n' \
        $(($1 - 1)) $(($1 - 1)) >>"step$1/Cargo.toml"
    cat >"step$1/src/$2"
}
echo 'pub fn value() -> u64 { 1 }' | crate 0 lib.rs
for n in 1 2 3 4 5 6; do
    echo "pub fn value() -> u64 { before::value() * 31 + $n }" | crate $n lib.rs
done
echo 'fn main() { print!("{}", before::value()) }' | crate 7 main.rs
cd step7
echo READY
cargo build --quiet --offline --jobs 2
echo CHECKSUM "$(target/debug/step7)"
