"""Which actors of a population outlive a failure, and are refilled in place by `Store.run`."""
