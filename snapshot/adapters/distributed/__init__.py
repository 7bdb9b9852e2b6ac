"""torch.distributed. No adapter here runs a collective, so ranks save and load in any order."""
