#!/bin/bash
# needs: apt parallel (two commands at a time, whose output waits in deleted temporary files)
set -eo pipefail
export PARALLEL_HOME=$PWD/settings
mkdir "$PARALLEL_HOME"
echo READY
parallel --jobs 2 --keep-order 'echo {}; sleep 1; echo $(({} * {}))' ::: $(seq 22) >squares.txt
echo CHECKSUM "$(wc -l <squares.txt)" "$(sha256sum <squares.txt | cut -c-16)"
