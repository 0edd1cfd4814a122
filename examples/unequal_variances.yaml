# Is cross-validation's low bias worth its variance? After Braga-Neto and Dougherty (2004),
# "Is cross-validation valid for small-sample microarray classification?", Bioinformatics 20:374.
results: results/unequal_variances

studies:
  unequal_variances:
    title: LDA, 3-NN and a tree, with equal and unequal variances
    population: gaussian
    grid:
      n: [10, 20, 40, 60]     # points a class
      p: [2, 5]
      delta: 2
      sd_ratio: [1, 4]        # at 4 the best boundary is curved, and LDA cannot follow it
    rules: [lda, {name: knn, k: 3}, {name: tree, min_leaf: 3}]
    estimators: [resub, loo, {name: cv, folds: 5, repeats: 1}, cv, bootstrap_632]
    replicates: 1000
