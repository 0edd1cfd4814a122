# With more features the true error first falls, then rises. After Sima and Dougherty (2008), "The
# peaking phenomenon in the presence of feature-selection", Pattern Recognition Letters 29:1667.
#
#   errsweep query examples/results/peaking/peaking.zarr --var true_error --x features --by rule --plot peaking.svg
results: results/peaking

studies:
  peaking:
    title: The true error against the number of selected features
    population: gaussian
    grid:
      n: [20, 40]             # points a class
      p: 200
      informative: 20
      block: 5                # features are correlated in blocks of five
      rho: 0.3
      delta: 3
      features: [1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 35]
    rules:
      - {name: lda, select: $features, label: lda}
      - {name: dlda, select: $features, label: dlda}
    estimators: []            # the true error alone
    replicates: 1000
