"""One file for each command. `program` lists them."""
