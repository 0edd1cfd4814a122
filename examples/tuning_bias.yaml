# The cross-validation that picked the winner flatters it. After Varma and Simon (2006), "Bias in
# error estimation when using cross-validation for model selection", BMC Bioinformatics 7:91.
results: results/tuning_bias

studies:
  tuning_bias:
    title: The winner's own cross-validation, and nested cross-validation
    population: gaussian
    grid:
      n: [15, 30]             # points a class
      p: 50
      informative: 5
      delta: [0, 2]           # at 0 every true error is one half
    rules:
      - {name: dlda, tune: {select: [1, 2, 5, 10, 20]}, label: dlda}
      - {name: logistic, select: 10, tune: {penalty: [0.1, 1, 10, 100]}, label: ridge}
    estimators:
      - tuning
      - {name: cv, repeats: 1, label: nested}   # each fold tunes for itself
    replicates: 1000
