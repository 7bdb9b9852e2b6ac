"""The public functions, one to a file. Each joins the layers below into a call that users make."""
