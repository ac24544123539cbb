"""What watches a run: checkpoints, progress, dashboards and the report."""
