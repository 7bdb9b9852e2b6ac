"""A TCP connection from an actor to the driver, for what Ray's calls cannot carry."""
