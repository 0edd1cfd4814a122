# A study that fixes the class sizes is not a cohort, whose class sizes are random. After
# Braga-Neto, Zollanvari and Dougherty (2014), "Cross-validation under separate sampling: strong
# bias and how to correct it", Bioinformatics 30:3349.
results: results/cohort

studies:
  fixed_sizes:
    title: 100 points, with the class sizes fixed
    population: logistic
    grid:
      - {n0: 85, n1: 15, prevalence: 0.15, p: 5, auc: [0.65, 0.85]}   # the population's shares
      - {n0: 50, n1: 50, prevalence: 0.15, p: 5, auc: [0.65, 0.85]}   # as many cases as controls
    rules: [logistic]
    estimators: &estimators [resub, {name: cv, folds: 5, label: cv}, optimism, bootstrap_632_plus]
    replicates: 1000

  cohort:
    title: A cohort of 100
    population: logistic
    grid: {total: 100, prevalence: 0.15, p: 5, auc: [0.65, 0.85]}
    rules: [logistic]
    estimators: *estimators
    replicates: 1000
