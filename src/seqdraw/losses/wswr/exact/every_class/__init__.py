"""The exact loss with each class as the label, in one pass: for soft targets and label smoothing.

All labels share one time scale, the mass outside the k - 1 largest classes. J_c is w_c I_c, where I_c
integrates exp(-w_c t) F_c(t) and F_c is the chance that at most k - 1 clocks but c's rang. Running the
recurrence on cumulative counts gives every F_c from a prefix and a suffix, and for a light class I_c is a
polynomial in w_c. A clock with w_c > 1 may ring before the first node, so there the rule integrates
F_c - 1, which starts at zero, and the rest is 1 / w_c.

The gradient of the sum of v_c I_c needs each pair of classes left out. It comes from a second set of counts,
the marked ones: the sum over c of v_c exp(-w_c t) times the counts without c.
"""
