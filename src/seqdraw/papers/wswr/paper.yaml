# How the report presents this paper. Its tables are the CSV files in this folder.
order: 1
name: WSWR
title: Weighted Sampling without Replacement for Deep Top-k Classification
authors: Feng et al. # the `source` of its claims
published: ICML 2023
link: https://proceedings.mlr.press/v202/feng23a.html
# By data set, the protocols that were chosen for their agreement with its tables, which therefore proves less.
fitted_protocols: {cifar100: [laptop]}
# The device of its speeds, and the tables that print them, each with the settings that its rows share.
timed_on: one V100
timed_tables: {wswr_table2: {loss.k: 5}, wswr_table3: {loss.k: 50}}
# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
colours:
  ce: "#000000"
  svm: "#e69f00"
  bitonic: "#56b4e9"
  neuralsort: "#009e73"
  softsort: "#cc79a7"
  wswr: "#0072b2"
  wswr_exact: "#d55e00"
