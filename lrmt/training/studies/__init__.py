"""The studies of Maillard et al. (2023): many trainings in one run folder."""
