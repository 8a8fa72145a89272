#!/bin/bash
# needs: apt minimap2 samtools; sequences.pl (alignments compressed by threads as they come)
set -eo pipefail
sequences=$(dirname "$0")/sequences.pl
"$sequences" genome >genome.fa
echo READY
"$sequences" reads 120 50 | minimap2 -v 1 -a -t 2 -K 20k genome.fa - | samtools view -@ 2 -o reads.bam
echo CHECKSUM "$(samtools view -c reads.bam)" "$(samtools view reads.bam | sha256sum | cut -c-16)"
