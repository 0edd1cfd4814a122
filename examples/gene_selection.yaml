# Pick 10 of 750 genes, anew in every fold and resample. After Molinaro, Simon and Pfeiffer (2005),
# "Prediction error estimation: a comparison of resampling methods", Bioinformatics 21:3301.
results: results/gene_selection

studies:
  gene_selection:
    title: Ten of 750 genes, selected inside the resampling
    population: gaussian
    grid:
      n: [20, 40]             # points a class
      p: 750
      informative: 8          # the other 742 genes are noise
      delta: [0, 2.5]         # at 0 every true error is one half
    rules:
      - {name: lda, select: 10}
      - {name: dlda, select: 10}
    estimators: [resub, holdout, loo, {name: cv, repeats: 1}, {name: bootstrap_632_plus, resamples: 50}]
    replicates: 1000
