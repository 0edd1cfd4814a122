# Leave-pair-out against pooled leave-one-out, for the AUC. After Airola, Pahikkala, Waegeman,
# De Baets and Salakoski (2011), "An experimental comparison of cross-validation techniques for
# estimating the area under the ROC curve", with logistic regression as the ridge classifier.
#
#   errsweep run examples/leave_pair_out.yaml
#   errsweep query examples/results/leave_pair_out/leave_pair_out.zarr --var bias,rms
#
# Pooling ranks scores that come from different fits. Each fit lacks a point of one class and leans
# towards the other, so the pooled AUC is too low. With `delta: 0` the true AUC is exactly 0.5.

results: results/leave_pair_out

studies:
  leave_pair_out:
    title: Pooled and paired estimates of the AUC
    population: gaussian
    grid:
      - {n0: 15, n1: 15, p: 10, informative: 1, delta: [0, 1]}   # 30 points, balanced or not
      - {n0: 24, n1: 6, p: 10, informative: 1, delta: [0, 1]}
    rules: [logistic]
    metrics: [auc]
    estimators:
      - leave_pair_out                                   # each pair is ranked by one fit
      - {name: loo, label: pooled_loo}
      - {name: cv, folds: 5, repeats: 1, label: averaged_5_fold}
      - {name: cv, folds: 5, repeats: 1, pooled: true, label: pooled_5_fold}
    replicates: 1000
