"""What a user declares: models, their tracked properties, and aggregates."""
