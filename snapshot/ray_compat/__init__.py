"""Every use of a private name of Ray or cloudpickle, so that a new release breaks one package."""
