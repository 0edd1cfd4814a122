# If a subject's rows fall on both sides of a fold, the rule is tested on people that it knows.
# After Saeb et al. (2017), "The need to approximate the use-case in clinical machine learning",
# GigaScience 6(5).
results: results/repeated_measures

studies:
  repeated_measures:
    title: Folds of subjects, and folds of rows
    population: gaussian
    grid:
      n: [5, 15]              # subjects a class
      group_size: 4           # rows a subject
      icc: [0, 0.5, 0.9]      # how alike they are
      p: 5
      delta: 1.5
    rules: [lda, knn, tree]
    estimators:
      - {name: cv, label: by_subject}
      - {name: cv, by_group: false, label: by_row}
    replicates: 1000
