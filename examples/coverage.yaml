# How often does a confidence interval for the error hold the true error? After Bates, Hastie and
# Tibshirani (2024), "Cross-validation: what does it estimate and how well does it do it?": cohorts
# of 100 from a logistic model, fitted without a penalty.
#
#   errsweep run examples/coverage.yaml
#   errsweep query examples/results/coverage/coverage.zarr --var coverage,width,misses_low,misses_high
#
# Every point helps to train the rules that test the others, so the losses of a cross-validation
# are correlated. `wald` ignores that, and `nested_cv` measures what it adds to the variance.

results: results/coverage

studies:
  coverage:
    title: Coverage of 90% intervals for the error
    population: logistic
    grid:
      total: 100
      p: [5, 20]
      informative: 4
      signal: 2                 # the SD of the log odds
    rules: [{name: logistic, penalty: 0}]
    estimators: [cv]
    intervals:
      - {name: wald, level: 0.9, label: wald}
      - {name: corrected_t, level: 0.9, label: corrected_t}
      - {name: shifted_bootstrap, level: 0.9, label: shifted_bootstrap}
      - {name: nested_cv, level: 0.9, label: nested_cv}   # 1,375 fits for each sample
    replicates: 1000
