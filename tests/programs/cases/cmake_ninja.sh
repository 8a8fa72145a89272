#!/bin/bash
# needs: apt cmake ninja-build gcc (a build with two compilers at a time)
set -e
for n in $(seq 24); do
    echo "unsigned f$n(unsigned x) { return x * 31 + $n; }" >"f$n.c"
    calls+="unsigned f$n(unsigned); x = f$n(x); "
done
printf '#include <stdio.h>\nint main(void) { unsigned x = 1; %s printf("%%x", x); }\n' "$calls" >main.c
printf '#!/bin/sh\n"$@" && sleep 0.9\n' >slowly
chmod +x slowly
cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.18)
project(chain C)
set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_SOURCE_DIR}/slowly)
file(GLOB sources *.c)
add_executable(chain ${sources})
CMAKE
cmake -G Ninja -B build >cmake.txt
echo READY
cmake --build build --parallel 2
echo CHECKSUM "$(build/chain)"
