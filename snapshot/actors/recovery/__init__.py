"""`recover=True`: an actor that Ray has restarted reloads its own state."""
