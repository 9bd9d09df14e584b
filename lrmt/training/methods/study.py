"""Many trainings on parts of the same data and additions to it, compared in one report."""

from lrmt.training.studies.settings import StudySettings

RECIPE = StudySettings
