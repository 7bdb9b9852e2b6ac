"""Population-based training of RLlib's PPO under Tune, which can be killed and resumed exactly."""
