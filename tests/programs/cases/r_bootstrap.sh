#!/bin/sh
# needs: apt r-base-core (a bootstrap of a logistic regression, kept in R's temporary folder)
cat >bootstrap.R <<'R'
set.seed(1)
data <- data.frame(x = rnorm(200))
data$y <- rbinom(200, 1, plogis(data$x))
slopes <- tempfile()
cat("READY\n")
for (i in 1:110) {
  fit <- glm(y ~ x, binomial, data[sample(200, replace = TRUE), ])
  cat(coef(fit)[2], "\n", file = slopes, append = TRUE)
  Sys.sleep(0.1)
}
found <- scan(slopes, quiet = TRUE)
cat(sprintf("CHECKSUM %d %.8f\n", length(found), sd(found)))
R
exec Rscript bootstrap.R
