"""From datasets to tables, figures and the page."""
