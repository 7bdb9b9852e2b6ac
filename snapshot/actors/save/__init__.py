"""Saving: finds the actors of a graph and captures them at one instant. Start at `coordinator`."""
