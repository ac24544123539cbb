"""What is kept on disk: model folders and their cards, a run's records, and others' models."""
