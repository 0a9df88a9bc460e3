"""From a sweep and a launch's flags to a plan, or to a refusal."""
