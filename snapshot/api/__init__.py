"""The public functions, and the steps behind `Store`. Each joins the layers below into one call."""
