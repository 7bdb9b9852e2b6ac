"""Loading: checks a snapshot against the cluster and brings its actors back."""
