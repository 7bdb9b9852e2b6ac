"""A store's history as a table, a CSV file and a chart."""
