#!/bin/bash
# needs: pip snakemake (a workflow that runs two steps at a time)
set -e
cat >Snakefile <<'RULES'
rule merge:
    input: expand("parts/{n}.txt", n=range(8))
    output: "merged.txt"
    shell: "cat {input} >{output}"

rule part:
    input: "started"
    output: "parts/{n}.txt"
    shell: "for i in $(seq 10); do echo $((i * {wildcards.n})); sleep 0.25; done >{output}"

rule start:
    output: touch("started")
    shell: "echo READY"
RULES
XDG_CACHE_HOME=$PWD/cache snakemake --cores 2 --scheduler greedy --quiet all
echo CHECKSUM "$(sha256sum <merged.txt | cut -c-16)"
