"""The copy of a study in MLflow."""
