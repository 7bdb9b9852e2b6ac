"""The private names of Ray Core and cloudpickle, so that a new release breaks one package."""
