"""Runs first in every process that the tests start, most of which do little but import torch."""

import gc

gc.set_threshold(50_000)
