#!/bin/bash
# needs: apt ncbi-blast+; sequences.pl (`blastn` on a mapped database)
set -eo pipefail
export BLAST_USAGE_REPORT=false BATCH_SIZE=2000
sequences=$(dirname "$0")/sequences.pl
"$sequences" genome >genome.fa
makeblastdb -in genome.fa -dbtype nucl >makeblastdb.txt
echo READY
"$sequences" reads 120 5 | blastn -db genome.fa -outfmt 6 -out hits.tsv
echo CHECKSUM "$(wc -l <hits.tsv)" "$(sha256sum <hits.tsv | cut -c-16)"
