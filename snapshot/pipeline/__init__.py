"""What lies between the codec and storage: where a save's parts go, and what a load reads."""
