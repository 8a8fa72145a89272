#!/bin/bash
# needs: apt bwa samtools; sequences.pl (reads piped through `bwa mem` into `samtools sort`)
set -eo pipefail
sequences=$(dirname "$0")/sequences.pl
"$sequences" genome >genome.fa
bwa index genome.fa 2>bwa.txt
echo READY
"$sequences" reads 120 50 | bwa mem -t 2 -K 20000 genome.fa - 2>bwa.txt |
    samtools sort -m 1M -o sorted.bam 2>samtools.txt
echo CHECKSUM "$(samtools view -c sorted.bam)" "$(samtools view sorted.bam | sha256sum | cut -c-16)"
