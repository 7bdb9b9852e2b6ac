"""Exact checkpoints under Ray Tune, and population-based training that resumes as a whole."""

from snapshot.tune.algorithms import trainable
from snapshot.tune.checkpoints import load
from snapshot.tune.classes import Trainable
from snapshot.tune.functions import load_or, steps
from snapshot.tune.pbt import PopulationBasedTraining

__all__ = ["PopulationBasedTraining", "Trainable", "load", "load_or", "steps", "trainable"]
