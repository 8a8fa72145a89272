#!/bin/sh
# needs: apt r-base-core (makeCluster, whose workers talk over TCP and outlive their parents)
cat >cluster.R <<'R'
library(parallel)
cluster <- makeCluster(2)
clusterSetRNGStream(cluster, 1)
cat("READY\n")
total <- 0
for (round in 1:40) {
  means <- parSapply(cluster, 1:2, function(i) { Sys.sleep(0.3); mean(rexp(1000)) })
  total <- total + round * sum(means)
}
stopCluster(cluster)
cat(sprintf("CHECKSUM %.10f\n", total))
R
exec Rscript cluster.R
