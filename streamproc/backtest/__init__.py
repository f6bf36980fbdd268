"""Comparing estimators on a history, by how well each forecasts an ad's next bucket."""
