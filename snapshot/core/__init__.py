"""Plain data and small tools that every layer uses. Nothing here imports numpy or Ray."""
