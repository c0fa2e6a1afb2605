"""From labelled scenes to a training set: checking, splitting, cutting and the survey."""
