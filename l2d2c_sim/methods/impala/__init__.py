"""IMPALA (Espeholt et al., 2018): actors play slightly old weights, and a learner corrects with V-trace."""
