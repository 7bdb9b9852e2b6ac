"""The wrappers that convert between numpy, torch and JAX. Their own pickling drops their spaces."""

from gymnasium.wrappers.array_conversion import ArrayConversion
from gymnasium.wrappers.vector import array_conversion as vector

from registry import Registrar
from snapshot.adapters.support.attributes import adapt_past_getstate

adapt_past_getstate(Registrar("snapshot.gymnasium"), ArrayConversion)
adapt_past_getstate(Registrar("snapshot.gymnasium.vector"), vector.ArrayConversion)
